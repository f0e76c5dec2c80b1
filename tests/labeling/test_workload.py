import random
from collections import Counter

import pytest

import genai_nb as gn
from genai_nb.entities.labeling import STATES, Progress


def evaluated(size, **options):
    rows = [{"inputs": {"n": n}} for n in range(size)]
    return gn.evaluate(rows, [gn.scorer(lambda outputs: outputs > 2, name="correct")], lambda n: n, **options)


@pytest.mark.parametrize("seed", range(6))
def test_a_workload_agrees_with_a_plain_list_after_the_shares_change(seed):
    dice, size = random.Random(seed), 17
    session, touched = gn.label(evaluated(size)), {}
    me = session.reviewer("a")
    acts = {
        "done": lambda at: me.submit(at, {"correct": True}),
        "draft": lambda at: me.save_draft(at, {"correct": True}),
        "skipped": me.skip,
    }
    for position in dice.sample(range(size), 6):
        touched[position] = dice.choice(list(acts))
        acts[touched[position]](position)
    users, each = dice.sample("abcd", 4), [1, 2, 3, 4, 5, None][seed]
    session.set_assigned_users(users, reviewers_per_item=each)

    def dealt_to(position):
        return [users[(position * each + turn) % 4] for turn in range(each)] if each else users

    states = {at: touched.get(at, "pending") for at in range(size) if at in touched or "a" in dealt_to(at)}
    mine = me.workload
    assert list(me.states.items()) == list(states.items())
    assert mine.progress == Progress(**Counter(states.values()))
    assert [mine.number(at) for at in states] == list(range(1, len(states) + 1))
    assert [mine.state(at) for at in range(-1, size + 1)] == [states.get(at) for at in range(-1, size + 1)]
    for among in (STATES, ["pending", "draft"], ["done"], ["skipped", "draft"]):
        wanted = [at for at, state in states.items() if state in among]
        assert list(mine.positions(among, None, -1)) == wanted[::-1]
        for after in range(size):
            assert list(mine.positions(among, after)) == [at for at in wanted if at > after]
            assert list(mine.positions(among, after, -1)) == [at for at in wanted if at < after][::-1]
