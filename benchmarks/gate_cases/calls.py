"""Invented inputs: a broadband provider's call records and a job worker's log."""

import random
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd

OPENERS = ["Caller", "Customer", "Account holder", "Cust", "Shop owner", "Tenant", "Subscriber"]
ISSUES = [
    "wants a refund of ${n} for a double charge",
    "asks when the ${n} refund will arrive",
    "demands a refund for the outage days",
    "was promised a ${n} refund on the router deposit",
    "says the router crashes every evening",
    "reports an app crash at login",
    "paid ${n} for a TV box that keeps crashing",
    "is moving house next month",
    "asks about the ${n} upgrade offer",
    "needs the wifi password reset",
    "may cancel over slow speeds",
]
ENDINGS = ["", " Escalated.", " Will call back.", " Engineer booked.", " Very upset!", " Sent SMS link."]
ERRORS = ["refund of ${n} rejected by gateway", "renderer crashed on page {n}", "timeout after {n} polls"]


def call(rng: random.Random, number: int) -> dict[str, object]:
    region = rng.choices(["North", "South", "East", "West"], [4, 3, 3, 2])[0]
    issue = rng.choice(ISSUES).format(n=rng.randint(5, 240))
    notes = f"{rng.choice(OPENERS)} {issue}.{rng.choice(ENDINGS)}"
    return {
        "call_id": f"C{10000 + number}",
        "opened": datetime(2023, 11, 1, 8) + timedelta(rng.randrange(182), rng.randrange(13 * 3600)),
        "customer": f"{rng.randint(1, 380):05d}",
        "region": rng.choices([region, region.upper(), region.lower() + " "], [16, 2, 2])[0],
        "plan": rng.choices(["Basic", "Fibre", "Fibre+", "Business", None], [8, 7, 4, 3, 1])[0],
        "agent": f"A{rng.randint(1, 12)}",
        "talk_sec": -1 if rng.random() < 0.05 else 30 + int(rng.expovariate(1 / 380)),
        "wait": f"{int(rng.expovariate(1 / 4))}:{rng.randrange(60):02d}",
        "annual_fee": rng.choices([f"${rng.uniform(240, 1500):,.2f}", "n/a"], [24, 1])[0],
        "csat": rng.choices([1, 2, 3, 4, 5, None], [2, 2, 3, 5, 4, 5])[0],
        "resolved": rng.choices(["Y", "yes", "N", "no"], [11, 3, 5, 1])[0],
        "notes": "" if rng.random() < 0.04 else notes,
    }


def log_lines(rng: random.Random) -> list[str]:
    lines: list[str] = []
    now = datetime(2024, 5, 6, 21)
    for job in range(1, 931):
        now += timedelta(seconds=rng.randint(1, 240))
        queue = rng.choice(["email", "invoice", "provision", "sync"])
        head = f"{now:%Y-%m-%d %H:%M:%S} %s [w{rng.randint(1, 11)}] job={job} queue={queue} "
        for attempt in range(1, rng.choices([1, 2, 3], [17, 2, 1])[0]):
            lines.append(head % rng.choice(["WARN", "WARNING"]) + f"retry {attempt} after upstream error")
        if rng.random() < 0.1:
            lines.append(head % "ERROR" + "failed: " + rng.choice(ERRORS).format(n=rng.randint(2, 150)))
            if rng.random() < 0.4:
                lines += ["Traceback (most recent call last):", '  File "run.py", line 8', "JobError: ERROR"]
        else:
            ms = 20 + int(rng.expovariate(1 / 700))
            lines.append(head % "INFO" + "done took=" + (f"{ms}ms" if ms < 1000 else f"{ms / 1000:.2f}s"))
        if rng.random() < 0.01:
            lines.append("--- worker pool restarted ---")
    return lines


def write(folder: Path) -> None:
    rng = random.Random(4127)
    calls = [call(rng, number) for number in range(685)]
    calls += rng.sample(calls, 15)
    rng.shuffle(calls)
    pd.DataFrame(calls).to_parquet(folder / "calls.parquet", index=False)
    (folder / "worker.log").write_text("\n".join(log_lines(rng)) + "\n")
