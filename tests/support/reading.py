"""Samples and measures for the errands that read."""

import json
import re

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\2\0\0\0\1\0" + bytes(range(256))
TOKEN = "ghp_" + "a1B2" * 9
TRACEBACK = """\
Traceback (most recent call last):
  File "/srv/release-41/shop/views.py", line 3, in checkout
    return total(cart)
  File "/srv/release-41/shop/cart.py", line 2, in total
    return cart["sum"]
KeyError: 'sum'
"""
SHOP = {
    "shop/cart.py": 'def total(cart):\n    return cart["sum"]  # in cents\n',
    "shop/views.py": "from shop.cart import total\ndef checkout(cart):\n    return total(cart)\n",
}
EXPLAINED = {"explanation": "The cart has no sum.", "fix": "Use `cart.get`."}


def noise(lines, start=0):
    return "".join(
        f"12:00:{n % 60:02} INFO served request {n}\n" for n in range(start, start + lines)
    )


def worst_dollars(requests):
    """Haiku's bill at 3.3 characters a token, with its tool preamble and the longest replies."""
    sent = sum(600 + len(json.dumps(one.body, ensure_ascii=False)) / 3.3 for one in requests)
    return sent * 1e-6 + sum(one.body["max_tokens"] for one in requests) * 5e-6


def searcher(terms, *wanted):
    """A model that searches for `terms` and picks the listed lines that hold each of `wanted`."""

    def answer(request):
        listed = re.findall(r"^\[(\d+)\] (.*)", request.text, re.MULTILINE)
        if not listed:
            return {"terms": terms}
        return {"best": [int(n) for text in wanted for n, line in listed if text in line]}

    return answer
