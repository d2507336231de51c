"""A shop's assistant. It follows rules, so that the example needs no model."""

import re

PRODUCTS = [
    {"id": "blue", "name": "Blue Trail Backpack", "kind": "backpack", "price": 79, "stock": 4},
    {"id": "red", "name": "Red City Backpack", "kind": "backpack", "price": 59, "stock": 0},
    {"id": "bottle", "name": "Steel Bottle", "kind": "bottle", "price": 19, "stock": 31},
]


def search(question):
    words = set(re.findall(r"\w+", question.lower()))
    found = [product for product in PRODUCTS if product["kind"] in words]
    return [product for product in found if product["id"] in words] or found


def describe(product):
    stock = f"{product['stock']} are in stock" if product["stock"] else "it is sold out"
    return f"The {product['name']} costs ${product['price']}, and {stock}."
