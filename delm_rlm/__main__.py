from delm_rlm import interrupts


def main() -> None:
    interrupts.leave_at_once()
    from delm_rlm import cli

    cli.main()


if __name__ == "__main__":
    main()
