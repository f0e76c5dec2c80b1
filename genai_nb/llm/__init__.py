"""The only calls to model providers: model URIs, adaptive limits, retries, the judge cache and cost."""
