"""The demo's help articles, and questions about them with the words that a right answer holds."""

from __future__ import annotations

from typing import Any

ARTICLES = {
    "help/prices": "A single ride costs $2 to unlock and 15 cents a minute. A day pass costs $12 and covers rides of up"
    " to 45 minutes. Electric bikes add a surcharge of 10 cents a minute.",
    "help/membership": "The annual membership costs $120 and renews automatically. Students get a 40% discount with a"
    " university email address. You can pause a membership for up to three months each year.",
    "help/refunds": "Refunds reach your card within five business days. Request a refund from the receipt in the app."
    " Rides shorter than two minutes are refunded automatically.",
    "help/payments": "We accept Visa, Mastercard and Apple Pay, but no cash. A deposit of $25 is held on your card"
    " during your first ride. Invoices are emailed on the first day of each month.",
    "help/unlocking": "Unlock a bike by scanning the QR code on its handlebar. If the camera fails, type the six-digit"
    " number under the saddle. One account can unlock up to four bikes at once.",
    "help/returning": "Push the bike into a dock until the light turns green. When a station is full, you get 15 extra"
    " minutes to reach another. Leaving a bike outside a dock costs a $30 fee.",
    "help/reservations": "A reservation holds a bike for ten minutes. Cancelling a reservation is free of charge."
    " Groups of more than eight people can book by calling the events team.",
    "help/batteries": "A full battery lasts about 60 kilometres. Batteries recharge in any dock marked with a lightning"
    " bolt. The motor stops assisting at 25 kilometres an hour.",
    "help/repairs": "Report a flat tyre by pressing the red button on the dock. If the brakes feel loose, stop riding"
    " and swap the bike at the nearest station. Mechanics inspect every bike once a fortnight.",
    "help/safety": "Helmets can be borrowed for free at staffed stations. Riders must be at least 16 years old. The"
    " front basket carries up to 10 kilograms.",
    "help/accidents": "After a crash, call the emergency line on the frame. Insurance covers damage to others up to one"
    " million dollars. A stolen bike must be reported to the police within 24 hours.",
    "help/account": "Reset a forgotten password from the link on the sign-in screen. Deleting your account erases your"
    " ride history after 30 days. Change your phone number under Settings, then Profile.",
    "help/hours": "Stations are open day and night, all year. Support answers the phone from 7 am to 11 pm. In heavy"
    " snow the service closes until the roads are cleared.",
    "help/welcome": "Welcome to the service: this is the place to start if you are new to the city or to the bikes. The"
    " app shows you a map of the stations, and how many bikes there are at each of them. If you do not find what you"
    " need in the app, you can ask the team how to get the most out of a ride.",
    "help/zh/refunds": "退款会在五个工作日内退回银行卡。不到两分钟的骑行会自动退款。",
    "help/zh/returning": "还车时把车推进车桩，直到绿灯亮起。车站满了可以多得十五分钟去下一站。",
}

_QUESTIONS = {
    "prices": [
        ("How much does a single ride cost?", "$2"),
        ("How much is the day pass?", "$12"),
        ("Is there a surcharge for the electric bikes?", "10 cents"),
        ("What do I pay if I only need a bike for a day?", "$12"),
    ],
    "membership": [
        ("What does the annual membership cost?", "$120"),
        ("Is there a discount for a student?", "40%"),
        ("Can I pause my membership?", "three months"),
    ],
    "refunds": [
        ("How long do refunds take to reach my card?", "five business days"),
        ("Where do I request a refund?", "receipt"),
        ("Are very short rides refunded?", "two minutes"),
        ("When will I get my money back?", "five business days"),
    ],
    "payments": [
        ("Do you accept cash?", "no cash"),
        ("How big is the deposit?", "$25"),
        ("When is the invoice emailed?", "first day"),
    ],
    "unlocking": [
        ("Where is the code to scan?", "handlebar"),
        ("What if my camera fails?", "six-digit"),
        ("How many bikes can one account unlock at once?", "four"),
    ],
    "returning": [
        ("What do I do when the station is full?", "15 extra minutes"),
        ("What is the fee for leaving a bike outside a dock?", "$30"),
        ("Which light shows that the bike is docked?", "green"),
    ],
    "reservations": [
        ("How long does a reservation hold a bike?", "ten minutes"),
        ("Is there a charge to cancel?", "free of charge"),
        ("How do I book for a group?", "events team"),
    ],
    "batteries": [
        ("How far does a full battery last?", "60 kilometres"),
        ("Where do batteries recharge?", "lightning"),
        ("At what speed does the motor stop?", "25 kilometres"),
        ("What is the range of the electric bikes?", "60 kilometres"),
    ],
    "repairs": [
        ("How do I report a flat tyre?", "red button"),
        ("The brakes are loose, what should I do?", "swap the bike"),
        ("How often are the bikes inspected?", "fortnight"),
    ],
    "safety": [
        ("Can I borrow a helmet?", "staffed stations"),
        ("How old must riders be?", "16"),
        ("How much can the basket carry?", "10 kilograms"),
    ],
    "accidents": [
        ("Who do I call after a crash?", "emergency line"),
        ("What does the insurance cover?", "one million"),
        ("My bike was stolen. What now?", "police"),
    ],
    "account": [
        ("How do I reset my password?", "sign-in screen"),
        ("What happens to my history if I delete my account?", "30 days"),
        ("How do I change my phone number?", "Settings"),
    ],
    "hours": [
        ("Are the stations open at night?", "day and night"),
        ("When does support answer the phone?", "7 am"),
        ("Does the service close in the snow?", "roads are cleared"),
    ],
    "welcome": [
        ("Where can I see how many bikes are at a station?", "map"),
        ("Is there a map of the stations?", "map"),
        ("Which stations have bikes left?", "map"),
        ("Who can I ask for help with the app?", "ask the team"),
    ],
    "zh/refunds": [("退款几天能退回银行卡？", "五个工作日"), ("骑行不到两分钟会退款吗？", "自动退款")],
    "zh/returning": [("车站满了怎么办？", "十五分钟"), ("怎么还车？", "绿灯")],
}

_TOPICS = {
    "billing": ("prices", "membership", "refunds", "payments"),
    "riding": ("unlocking", "returning", "reservations", "batteries"),
    "safety": ("repairs", "safety", "accidents"),
    "general": ("account", "hours", "welcome"),
}

CASES: list[dict[str, Any]] = [
    {
        "inputs": {"question": question},
        "expectations": {"expected_response": answer, "expected_retrieved_context": [{"doc_uri": f"help/{article}"}]},
        "topic": next(topic for topic, articles in _TOPICS.items() if article.removeprefix("zh/") in articles),
    }
    for article, questions in _QUESTIONS.items()
    for question, answer in questions
]
