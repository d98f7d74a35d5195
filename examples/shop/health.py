"""Exits with 0 if this release can price a basket."""

import sys

import shop

sys.exit(0 if shop.total_in_cents({"tea": 1}) > 0 else 1)
