"""topstream and its peers under live traffic, with full panes, checked against the exact count.

A name's number is that of its groups. `1m`, `1d`, `all` and `hopping` (24h every 10m) get 5,000 events a second, or
50,000 with 10,000 groups. `top100` gets 100,000. A window's closing is timed only if the stretch holds one, and a run
that passes midnight UTC finds the new day's panes empty.
"""

import json
import signal
import sys
from dataclasses import asdict

from ..kafka import kafka_at
from ..report import case_options, machine
from .cases import CASES
from .figures import Figures, print_tables
from .run import Plan, run_together


def main() -> None:
    parser = case_options(__doc__, CASES)
    parser.add_argument("--seconds", type=int, default=120, help="of the measured stretch; default: 120")
    parser.add_argument("--warm-up", type=int, default=30, metavar="SECONDS", help="after catching up; default: 30")
    parser.add_argument("--together", action="store_true", help="runs the cases at the same time")
    parser.add_argument("--restart", action="store_true", help="then kills each probed worker, and times its return")
    parser.add_argument("--k", type=int, default=10, help="but for `top100`; default: 10")
    parser.add_argument("--fill", type=float, default=1, metavar="FACTOR", help="of the backlog; 1 is for k up to 50")
    options = parser.parse_args()
    plan = Plan(options.seconds, options.warm_up, options.k, options.fill, options.restart)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no worker is left behind

    results: dict[str, Figures] = {}
    with kafka_at(options.broker) as kafka:
        for names in [options.only] if options.together else [[name] for name in options.only]:
            results |= run_together(kafka, {name: CASES[name] for name in names}, plan)
            if options.out:
                cases = {name: asdict(figures) for name, figures in results.items()}
                report = {"machine": machine(), "plan": plan._asdict(), "together": options.together, "cases": cases}
                options.out.write_text(json.dumps(report, indent=1))

    print_tables(results)
    if failures := [f"{name} failed: {each.failure}" for name, each in results.items() if each.failure]:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
