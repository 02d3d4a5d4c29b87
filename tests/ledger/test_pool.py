import os
from unittest.mock import Mock

import pytest

from signoff.domain.errors import Busy
from signoff.ledger import pool


def test_the_last_to_come_back_goes_out_first_and_those_too_many_or_unsound_are_closed():
    few = pool.Pool(Mock, 2, more=True)
    broken, first, second, third = (few.take() for _ in range(4))
    few.give(broken, sound=False)
    for connection in (first, second, third):
        few.give(connection)
    assert [one.close.called for one in (broken, first, second, third)] == [True, False, False, True]
    assert (few.take(), few.take()) == (second, first)


def test_a_full_pool_makes_wait_and_a_failed_connection_keeps_no_place(monkeypatch):
    monkeypatch.setattr(pool, "PATIENCE", 0.01)
    one = pool.Pool(Mock(side_effect=[OSError, connection := Mock()]), 1, more=False)
    with pytest.raises(OSError):
        one.take()
    assert one.take() is connection
    with pytest.raises(Busy, match="No connection to the ledger"):
        one.take()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_neither_uses_nor_closes_its_parents_connection():
    one = pool.Pool(Mock, 1, more=False)
    one.give(parents := one.take())
    if not (child := os.fork()):
        os._exit(one.take() is parents or parents.close.called)
    assert os.waitpid(child, 0)[1] == 0 and one.take() is parents
