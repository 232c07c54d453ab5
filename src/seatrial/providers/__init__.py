"""Call model providers, with rate limits, retries, prices and recordings.

`base.ProviderApi` describes a provider, and `api.WireFormat` the bodies of one of its routes. Each module in
`builtin` is one provider. The rest of this package works for any of them.
"""
