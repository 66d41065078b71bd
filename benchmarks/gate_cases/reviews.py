"""Write two invented, messy inputs from a fixed seed: app reviews and a gateway log."""

import random
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd

OPENERS = ["", "", "Honestly, ", "Update: ", "Second try: ", "Meh. ", "Long-time user here. ", "Ugh, "]
BODIES = [
    "charged ${usd} twice for {part}, I want a refund",
    "still waiting on my ${usd} refund after {n} days",
    "cancelled over {part} and never got a refund",
    "a crash in {part} cost me ${usd}, refund please",
    "{part} crashes {n} times a day",
    "instant crash when I open {part}",
    "love {part}, 10/10",
    "paid ${usd} and {part} still crashes",
    "{part} is well worth the ${usd}",
    "{part} could be simpler",
    "used {part} for {n} weeks, no charge so far",
    "please bring back the old {part}",
    "très bon {part}",
]
PARTS = ["sync", "dark mode", "the widget", "search", "export", "the calendar", "offline mode", "login"]
CLOSERS = ["", ".", "!!", " 👍", ". Thanks.", ".\nSent from my phone", " ...", ". Support was slow."]
PATHS = ["/v1/login", "/v1/search", "/v1/search?q=tea", "/v1/orders", "/v1/orders/{n}", "/v2/sync", "/health"]
NOTES = ["card declined, refund of ${n} queued", "worker {n} crashed", "cache miss", "crash loop in pod {n}"]


def _reviews(rng: random.Random) -> pd.DataFrame:
    records = []
    for i in range(882):
        when = datetime(2024, 11, 1) + timedelta(minutes=i * 346 + rng.randrange(340))
        usd, n = rng.choice([5, 9, 10, 20, 25, 49, 50, 99, 120, rng.randint(3, 240)]), rng.randint(2, 30)
        body = rng.choice(BODIES).format(usd=usd, n=n, part=rng.choice(PARTS))
        stars = rng.choice([1, 1, 2, 2, 3, 4] if "refund" in body or "crash" in body else [2, 3, 4, 5, 5])
        records.append(
            {
                "review_id": f"R{10000 + i}",
                "user_id": f"u{rng.randint(1, 520):04d}",
                "submitted": when,
                "rating": None if rng.random() < 0.05 else stars,
                "platform": rng.choices(["iOS", "ios", "Android", "android", "Android "], [36, 7, 42, 8, 5])[
                    0
                ],
                "country": rng.choices(
                    ["US", "GB", "DE", "IN", "BR", "JP", None], [30, 15, 13, 17, 10, 8, 6]
                )[0],
                "app_version": rng.choice(["4.2.0", "4.8.1", "4.9.0", "4.9.3", "4.10.0", "4.10.2", "4.11.0"]),
                "plan": rng.choices(["free", "plus", "pro", "pro_trial"], [45, 25, 20, 10])[0],
                "helpful_votes": int(rng.expovariate(0.12)),
                "session_seconds": -1 if rng.random() < 0.08 else rng.randint(15, 2400),
                "lifetime_spend": "n/a" if rng.random() < 0.07 else f"${rng.expovariate(1 / 330):,.2f}",
                "replied_at": when + timedelta(minutes=rng.randint(20, 7000))
                if rng.random() < 0.45
                else None,
                "text": "" if rng.random() < 0.03 else rng.choice(OPENERS) + body + rng.choice(CLOSERS),
            }
        )
    records += records[-18:]  # the last page was exported twice
    rng.shuffle(records)
    return pd.DataFrame(records)


def _log(rng: random.Random) -> list[str]:
    lines, when = ["# gateway 2.3 log opened"], datetime(2025, 3, 3, 21)
    for i in range(1120):
        when += timedelta(seconds=rng.randint(1, 170))
        stamp, roll = f"{when:%Y-%m-%dT%H:%M:%S}Z", rng.random()
        if roll < 0.01:
            lines += ["", f"# rotated at {stamp}"]
        elif roll < 0.09:
            lines.append(f"{stamp} WARN note: " + rng.choice(NOTES).format(n=rng.randint(2, 500)))
        else:
            status = rng.choices([200, 201, 304, 401, 404, 429, 500, 503], [60, 8, 6, 4, 6, 4, 4, 5])[0]
            level = "ERROR" if status >= 500 else "WARN" if status >= 400 else rng.choice(["INFO ", "info"])
            ms, path = int(rng.lognormvariate(5.3, 1.1)), rng.choice(PATHS).format(n=rng.randint(490, 510))
            took = f"{ms / 1000:.2f}s" if ms >= 1000 else f"{ms}ms"
            size = "-" if status == 304 else rng.randint(80, 90000)
            call = f"{rng.choice(['GET', 'GET', 'POST'])} {path} status={status} took={took} bytes={size}"
            lines.append(f"{stamp} {level} req={i:05x} client=app-{rng.randint(1, 24)} {call}")
            if status == 500:
                lines += ["    at proxy.forward (proxy.js:88)", "    caused by: UPSTREAM_ERROR reset"]
    return lines


def write(folder: Path) -> None:
    """Write `reviews.parquet` and `gateway.log` into `folder`."""
    rng = random.Random(7316)
    _reviews(rng).to_parquet(folder / "reviews.parquet", index=False)
    (folder / "gateway.log").write_text("\n".join(_log(rng)) + "\n", encoding="utf-8")
