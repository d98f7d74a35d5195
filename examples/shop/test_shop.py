import unittest

from shop import total_in_cents


class Totals(unittest.TestCase):
    def test_an_empty_basket_is_free(self):
        assert total_in_cents({}) == 0

    def test_a_small_basket_pays_for_shipping(self):
        assert total_in_cents({"tea": 2}) == 1390

    def test_a_large_basket_ships_free(self):
        assert total_in_cents({"cup": 3}) == 3600
