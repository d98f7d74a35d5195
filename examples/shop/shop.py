"""A tiny project for the examples to build, test and deploy."""

PRICES_IN_CENTS = {"tea": 450, "cup": 1200}
FREE_SHIPPING_FROM_CENTS = 3000
SHIPPING_CENTS = 490


def total_in_cents(basket: dict[str, int]) -> int:
    goods = sum(PRICES_IN_CENTS[item] * count for item, count in basket.items())
    return goods + (SHIPPING_CENTS if 0 < goods < FREE_SHIPPING_FROM_CENTS else 0)
