from tests.provider import provider as provider
