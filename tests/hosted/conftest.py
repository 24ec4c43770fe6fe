import pytest

from tests.hosted.payments import ANN, payments


@pytest.fixture
def open_host(open_rt):
    def opened(kind, *script, shop=None, functions=None, **options):
        shop = shop or payments()
        replies = iter(script)
        host = kind(
            open_rt, shop.agent, lambda: next(replies), shop.functions | (functions or {}), ANN, **options
        )
        host.shop = shop
        return host

    return opened
