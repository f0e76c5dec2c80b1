"""Versions of a small support agent to look at, in English and in Chinese. The answers and verdicts are scripted."""

# ruff: noqa: E501

import itertools
import random

import genai_nb as gn
from genai_nb.entities import Feedback
from tests.views.samples import JUDGE

# The topic, the question, the fact that an answer needs, a right answer and a wrong one.
CASES = {
    "en": [
        line.split("|")
        for line in """\
refunds|How long does a refund take?|three working days|Refunds reach your card in three working days.|Refunds reach your card in five working days.
refunds|Who pays to return a broken item?|we cover|If it arrived damaged, we cover the return postage.|If it arrived damaged, you pay the return postage.
shipping|Do you ship to Iceland, and what does it cost?|$12|Yes, we ship to Iceland for $12. It takes about a week.|Yes, we ship to Iceland for free. It takes about a week.
account|I never got the password reset email|spam|Check your spam folder, then request a new link.|Wait 24 hours, then request a new link.
shipping|Can I change the address after ordering?|until it ships|Yes, you can change it under Orders until it ships.|No, you cannot change it under Orders.
refunds|Can I get a refund on a gift card?|cannot|Gift cards cannot be refunded, but they never expire.|Gift cards can be refunded within 30 days, and they never expire.
account|How do I download my invoices?|Billing|Open Settings, then Billing, and choose a month.|Open Settings, then Profile, and choose a month.""".splitlines()
    ],
    "zh": [
        line.split("|")
        for line in """\
退款|退款需要多久才能到账？|三天|退款需要三天，会原路退回到您的银行卡。|退款需要五天，会原路退回到您的银行卡。
退款|商品损坏时，退货运费由谁承担？|商家|如果商品到货时已损坏，运费由商家承担。|如果商品到货时已损坏，运费由顾客承担。
物流|你们发货到冰岛吗？运费是多少？|80元|可以发货到冰岛，运费为80元，大约一周送达。|可以发货到冰岛，免运费，大约一周送达。
账户|我没有收到重置密码的邮件|垃圾邮件|请查看垃圾邮件文件夹，然后重新申请链接。|请等待24小时，然后重新申请链接。
物流|下单后还能修改收货地址吗？|发货前|可以，发货前都能在订单页面修改。|不可以，下单后不能在订单页面修改。
退款|礼品卡可以退款吗？|不能|礼品卡不能退款，但永久有效。|礼品卡30天内可以退款，且永久有效。
账户|怎样下载发票？|账单|打开设置，进入账单，再选择月份。|打开设置，进入个人资料，再选择月份。""".splitlines()
    ],
}
PROMPTS = {
    "v1": "You are a support agent. Answer briefly.\n\n{{question}}",
    "v2": "You are a support agent. Answer from the policy only, and quote its figures.\n\n{{question}}",
    "v3": "Answer in one sentence.\n\n{{question}}",
}
ACCURACY = {"v1": 0.62, "v2": 0.84, "v3": 0.58}


@gn.scorer
def correctness(outputs, expectations):
    fact = expectations["expected_response"]
    right = fact.lower() in outputs.lower()
    rationale = f"The answer {'states' if right else 'contradicts'} the policy, which says “{fact}”."
    return Feedback(value="yes" if right else "no", rationale=rationale, source=JUDGE)


@gn.scorer
def polite(inputs, outputs):
    return random.Random(f"{inputs}{outputs}").random() < 0.92


@gn.scorer(greater_is_better=False)
def length(outputs):
    return len(outputs)


def version(name, language="en", rows=120, scorers=(correctness, polite, length), crashes=(), **options):
    cases = list(zip(range(rows), itertools.cycle(CASES[language])))
    prompt = gn.genai.register_prompt("support", PROMPTS[name])

    def support_agent(question, ticket):
        prompt.format(question=question)
        if ticket in crashes:
            raise ConnectionError("The account service is down")
        own, shared = random.Random(f"{name}{ticket}"), random.Random(ticket)
        luck = (own if own.random() < 0.3 else shared).random()
        return cases[ticket][1][3 if luck < ACCURACY[name] else 4]

    data = [
        {
            "inputs": {"question": question, "ticket": ticket},
            "expectations": {"expected_response": fact},
            "tags": {"topic": topic},
        }
        for ticket, (topic, question, fact, *_) in cases
    ]
    with gn.start_run():
        gn.log_param("temperature", 0.7 if name == "v1" else 0.2)
        return gn.evaluate(data, list(scorers), support_agent, name=name, **options)


def versions(language="en", **options):
    return gn.compare(version("v1", language, **options), version("v2", language, **options))
