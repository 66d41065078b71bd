"""Invented inputs for the test programs: a messy export of support cases, and a service log."""

import random
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd

ITEMS = ["kettle", "desk lamp", "backpack", "blender", "rain jacket", "keyboard", "tent", "bike pump"]
OPENINGS = ["", "Hello. ", "Hi team, ", "URGENT: ", "Second time asking. ", "Good morning. "]
CLOSINGS = ["", " Thanks.", " Please reply soon!", " I am on mobile.", " Can you call me?"]
BODIES = [
    "I want a refund of ${usd} for the {item}.", "The {item} came broken, please refund ${usd}.",
    "Still no refund for my {item} after {days} days.", "The app crashes when I open the {item} page.",
    "Checkout crashed as I paid ${usd} for a {item}.", "Where is my {item}? It has been {days} days.",
    "Does the {item} come in blue?", "Is the ${usd} {item} back in stock?", "Send my {item} next door.",
]  # fmt: skip
NOTES = ["ok", "cache miss", "served from cache", "slow upstream", "refund of ${usd} sent", "worker crashed"]


def _case(rng: random.Random, number: int) -> dict[str, object]:
    opened = datetime(2024, 1, 1) + timedelta(minutes=rng.randrange(182 * 24 * 60))
    ordered = opened - timedelta(days=rng.randint(0, 40))
    amount = rng.uniform(1000, 2500) if rng.random() < 0.05 else rng.uniform(5, 600)
    spelling = rng.choices([f"{amount:,.2f}", f"${amount:,.2f}", f"{amount:.2f} USD", "n/a"], [88, 5, 4, 3])
    region = rng.choices(["North", "South", "East", "West"], [32, 28, 22, 18])[0]
    status = rng.choices(["closed", "open", "escalated"], [70, 20, 10])[0]
    body = rng.choice(BODIES).format(item=rng.choice(ITEMS), usd=rng.randint(5, 400), days=rng.randint(2, 30))
    return {
        "case_id": f"C{1000 + number}",
        "customer": None if rng.random() < 0.05 else f"cust-{rng.randint(1, 220):03}",
        "region": rng.choices([region, region.lower(), region.upper()], [80, 12, 8])[0],
        "channel": rng.choices(["email", "chat", "phone", None], [42, 33, 19, 6])[0],
        "status": status,
        "amount": spelling[0],
        "order_date": ordered.strftime("%d/%m/%Y" if rng.random() < 0.2 else "%Y-%m-%d"),
        "opened_at": opened,
        "hours_to_close": round(rng.expovariate(1 / 30), 1) if status == "closed" else None,
        "quantity": rng.choices([1, 2, 3, 4, 5, 12], [45, 25, 13, 8, 6, 3])[0],
        "rating": None if rng.random() < 0.25 else rng.randint(1, 5),
        "message": rng.choice(OPENINGS) + body + rng.choice(CLOSINGS),
    }


def _line(rng: random.Random, at: datetime) -> str:
    service = rng.choices(["api", "auth", "cart", "search"], [40, 15, 25, 20])[0]
    if rng.random() < 0.012:
        return f"[{at:%d/%b/%Y %H:%M:%S}] ERROR supervisor: restarting {service} after crash"
    status = rng.choices([200, 201, 404, 429, 500, 503], [70, 10, 8, 4, 5, 3])[0]
    level = "ERROR" if status >= 500 else "WARN" if status >= 400 else "INFO"
    note = rng.choices(NOTES, [45, 15, 15, 10, 10, 5])[0].format(usd=rng.randint(5, 400))
    return (
        f"{at:%Y-%m-%dT%H:%M:%S} {level} {service} user=u{rng.randint(1, 90)} status={status} "
        f'ms={int(rng.lognormvariate(5, 1))} msg="{note}"'
    )


def write(folder: Path) -> None:
    """Write orders.parquet and service.log into `folder`, the same on every call."""
    rng = random.Random(41)
    cases = [_case(rng, number) for number in range(780)]
    cases += rng.sample(cases, 20)
    rng.shuffle(cases)
    pd.DataFrame(cases).to_parquet(folder / "orders.parquet", index=False)
    seconds = sorted(rng.randrange(3 * 24 * 3600) for _ in range(1500))
    lines = [_line(rng, datetime(2024, 5, 6) + timedelta(seconds=second)) for second in seconds]
    (folder / "service.log").write_text("\n".join(lines) + "\n", encoding="utf-8")
