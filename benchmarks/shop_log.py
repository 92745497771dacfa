"""A generated shop's log, unlike the film log: long-tailed text ids, repeats and a rare label."""

import numpy as np
import pandas as pd

USERS, ITEMS, KINDS, SHOWN, SESSIONS = 1500, 4000, 40, 10, 8


def generate(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training rows, and each user's last two requests as the test rows."""
    random = np.random.default_rng(seed)
    kinds, appeal = random.integers(KINDS, size=ITEMS), random.normal(0, 0.5, ITEMS)
    prices = random.lognormal(3, 0.7, ITEMS).round(2)
    popularity = 1 / np.arange(10, ITEMS + 10)
    popularity /= popularity.sum()
    rows = []
    for user in range(USERS):
        history = random.choice(ITEMS, random.integers(0, 40), p=popularity).tolist()
        for session in range(SESSIONS):
            shown, device = (
                random.choice(ITEMS, SHOWN, False, popularity),
                random.choice(list("pmt")),
            )
            # People click on the kinds that they saw lately, and on what they have seen before.
            recency = 0.8 ** np.arange(len(history))[::-1]
            interest = (kinds[shown][:, None] == kinds[history]) @ recency
            logits = appeal[shown] + 3 * interest + 1.5 * np.isin(shown, history) - 2.8
            clicked = random.logistic(size=SHOWN) < logits + 0.4 * (device == "p")
            bought = clicked & (random.logistic(size=SHOWN) < 2 - np.log(prices[shown]))
            context = {"session": session, "request": f"{user}/{session}", "user": user}
            context |= {"device": device, "history": [f"sku{item}" for item in history]}
            for item, click, buy in zip(shown, clicked, bought, strict=True):
                candidate = {"item": f"sku{item}", "kind": f"k{kinds[item]}", "price": prices[item]}
                rows.append(context | candidate | {"clicked": int(click), "bought": int(buy)})
            history += shown[clicked].tolist()
    log = pd.DataFrame(rows)
    is_test = log.pop("session") >= SESSIONS - 2
    return log[~is_test], log[is_test]
