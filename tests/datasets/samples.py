"""A small dataset with a past, in English or Chinese, for the views' tests."""

import itertools

import genai_nb as gn
from genai_nb.genai.scorers import ExactMatch

CASES = {
    "en": [
        ("How long does a refund take?", "Refunds take three working days.", "Refunds take five working days."),
        ("Can I return a gift without the receipt?", ["The order number is enough", "Store credit only"], None),
        ("How many devices can share one account?", 3, None),
        ("My parcel says delivered, but it is not here. What now?", None, None),
        ("Do you ship to Iceland?", "Yes, in about a week.", None),
        ("Where do I change my billing address?", "Under Account, then Billing.", None),
    ],
    "zh": [
        ("退款需要多长时间？", "退款需要三天，原路退回。", "退款需要五天，原路退回。"),
        ("没有发票可以退礼物吗？", ["提供订单号即可", "只退回商店余额"], None),
        ("一个账号可以登录几台设备？", 3, None),
        ("包裹显示已签收，但是我没有收到，应该怎么办？", None, None),
        ("可以寄到冰岛吗？", "可以，大约一周送达。", None),
        ("在哪里修改账单地址？", "在“账户”里的“账单”页面。", None),
    ],
}
TOPICS = {"en": ["refunds", "refunds", "account", "shipping"], "zh": ["退款", "退款", "账户", "物流"]}
_numbers = itertools.count(1)


def support_dataset(language="en"):
    """Four typed records (version 1), two from traces (2), and a correction to the first (3)."""
    cases = CASES[language]
    name = {"en": "Support questions", "zh": "客服问题"}[language]
    dataset = gn.create_dataset(f"{name} {next(_numbers)}", tags={"team": "support"})
    dataset.merge_records(
        {
            "inputs": {"question": question},
            "expectations": {"expected_facts" if isinstance(expected, list) else "expected_response": expected},
            "topic": topic,
        }
        for (question, expected, _), topic in zip(cases, TOPICS[language], strict=False)
    )
    dataset.merge_records([answered(question, answer) for question, answer, _ in cases[4:]], note="From production")
    first = dataset.records[0].dataset_record_id
    return dataset.update_record(first, expectations={"expected_response": cases[0][2]}, note="New refund policy")


def answered(question, answer):
    """A trace whose answer has been confirmed as the expected one."""
    gn.trace(lambda question: answer, name="support_agent")(question)
    gn.log_expectation(trace_id=gn.get_last_active_trace_id(), name="expected_response", value=answer)
    return gn.get_trace(gn.get_last_active_trace_id())


def run_on(dataset, language="en"):
    """The app still gives the first row's old answer, and does not know the third."""
    answers = {question: answer if isinstance(answer, str) else "?" for question, answer, _ in CASES[language]}

    def support_agent(question):
        return answers[question]

    return gn.evaluate(dataset, [ExactMatch()], support_agent, name="baseline")
