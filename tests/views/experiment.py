"""A seeded experiment to look at: six versions of an app that routes support tickets."""

import random

import genai_nb as gn
from genai_nb import store

WORDS = {
    "en": {
        "experiment": "Support router",
        "teams": ["billing", "refunds", "shipping", "account", "technical"],
        "channels": ["email", "chat", "phone", "social"],
        "runs": ["baseline", "few-shot", "shorter prompt", "few-shot + glossary", "larger model", "retrieval"],
        "ticket": "Ticket {}: I have a question about {}, can you help?",
    },
    "zh": {
        "experiment": "客服工单分类",
        "teams": ["账单", "退款", "物流", "账户", "技术支持"],
        "channels": ["邮件", "在线聊天", "电话", "社交媒体"],
        "runs": ["基线", "少样本提示", "精简提示词", "少样本加术语表", "更大的模型", "检索增强"],
        "ticket": "工单 {}：我想咨询一下{}的问题，可以帮忙吗？",
    },
}
SKILLS = [0.62, 0.74, 0.69, 0.81, 0.9, 0.87]
MILLISECONDS = [320, 540, 260, 610, 1450, 980]


@gn.scorer
def correct(outputs, expectations):
    return outputs == expectations["team"]


@gn.scorer
def polite(inputs, outputs):
    return random.Random(f"{inputs}{outputs}").random() < 0.94


@gn.scorer(greater_is_better=True, value_range=(1, 5))
def helpfulness(inputs, outputs, expectations):
    return min(max(round(random.Random(str(inputs)).gauss(4.2 if outputs == expectations["team"] else 2, 0.8)), 1), 5)


def experiment(language="en", rows=120):
    """The results, oldest first. The third run's app fails on three rows."""
    words = WORDS[language]
    gn.set_experiment(words["experiment"])
    dice = random.Random(1)
    data = []
    for number in range(rows):
        (team,), channel = dice.choices(words["teams"], [5, 4, 3, 2, 2]), dice.choice(words["channels"])
        inputs = {"question": words["ticket"].format(number, team), "number": number}
        data.append({"inputs": inputs, "expectations": {"team": team}, "tags": {"channel": channel}})
    return [_run(words, data, version) for version in range(len(SKILLS))]


def _run(words, data, version):
    def route(question, number):
        row, teams = data[number], words["teams"]
        if version == 2 and number in (5, 6, 7):
            raise TimeoutError("The model did not answer")
        difficulty = random.Random(number).random() + 0.2 * (row["tags"]["channel"] == words["channels"][2]) - 0.05
        dice, team = random.Random(number * 10 + version), row["expectations"]["team"]
        if difficulty + dice.gauss(0, 0.12) < SKILLS[version]:
            return team
        return dice.choice([teams[teams.index(team) - 1]] * 4 + [other for other in teams if other != team])

    with gn.start_run(run_name=words["runs"][version]):
        gn.log_params({"model": "large" if version > 3 else "small", "prompt": f"v{version + 1}"})
        result = gn.evaluate(data, [correct, polite, helpfulness], route)
    with store.current().write() as db:  # as if the runs had been made over some days, by a model that takes time
        key = result.evaluation.key
        db.execute("UPDATE runs SET start_ms = start_ms - ? WHERE id = ?", ((5 - version) ** 2 * 14_000_000, key))
        dice = random.Random(version)
        for (trace,) in db.execute("SELECT trace FROM run_rows WHERE run = ? ORDER BY position", [key]).fetchall():
            took = round(MILLISECONDS[version] * dice.lognormvariate(0, 0.4))
            db.execute("UPDATE traces SET duration_ms = ? WHERE id = ?", (took, trace))
    return result
