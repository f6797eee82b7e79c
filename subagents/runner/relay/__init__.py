"""The relay that passes an outside agent's requests on to a provider, in the provider's format.

`forwarding` adds the key and does the accounting. `requests` screens what goes out, and `replies`
reads what comes back while it streams.
"""
