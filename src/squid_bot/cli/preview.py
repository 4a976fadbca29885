"""What `up --dry-run` says of the night ahead."""

from squid_bot.api.views import Lookalike, Preview
from squid_bot.cli.output import say, say_table, title_width
from squid_bot.text import counted, one_line


def say_preview(preview: Preview) -> None:
    if not preview.order:
        say("Nothing is queued. Add work with `squid-bot issue add TITLE`.")
        return
    say("In this order", bold=True)
    rows = (
        (f"#{it.number}", one_line(it.title, title_width()), "; ".join(filter(None, [it.waits_for, it.takes_turns])))
        for it in preview.order
    )
    say_table(rows, indent="  ")
    if preview.lookalikes:
        say("Possible duplicates", bold=True)
        say_table(map(_lookalike, preview.lookalikes), indent="  ")
    say("Likely cost", bold=True)
    say(f"  {_cost(preview)}")


def _lookalike(pair: Lookalike) -> tuple[str]:
    fate = ", which has merged" if pair.other_has_merged else ""
    return (f"#{pair.number} looks like #{pair.other} “{one_line(pair.other_title, 60)}”{fate}",)


def _cost(preview: Preview) -> str:
    forecast, left = preview.forecast, max(0, preview.max_day_usd - preview.spent_today)
    cap = f"${left:.2f} of today's cap of ${preview.max_day_usd:.2f} is left"
    if forecast is None:
        return f"Unknown, as no issue here has ended with a known cost. {cap}."
    history = f"going by the last {counted(forecast.from_issues, 'issue')} here"
    if not forecast.high_usd:
        return f"Nothing, {history}. {cap}."
    fit = ""
    if forecast.usd > left:
        fit = "which is not enough"
    elif forecast.high_usd > left:
        fit = "which may not be enough"
    amount = f"About ${forecast.usd:.2f} (${forecast.low_usd:.2f} to ${forecast.high_usd:.2f})"
    return f"{amount}, {history}. {cap}" + (f", {fit}: the rest waits for the next day." if fit else ".")
