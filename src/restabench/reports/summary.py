"""The outcome of a leaderboard update as Markdown, for the summary of a CI job."""

from collections.abc import Sequence

from restabench.ranking.boards import Leaderboard
from restabench.reports.exports import escape_markdown, export_markdown
from restabench.reports.panels.leaderboard import build_ranking_table


def format_markdown_summary(
    boards: Sequence[Leaderboard], scored: Sequence[str], problems: Sequence[str]
) -> str:
    """Format the summary of an update.

    Parameters
    ----------
    boards : the rankings after the update
    scored : the names of the models that the update scored
    problems : the message of each job that failed or was skipped
    """
    status = f"Scored now: {', '.join(scored)}." if scored else "No model was scored anew."
    blocks = ["## Leaderboard", escape_markdown(status)]
    if problems:
        items = [f"- {escape_markdown(problem)}" for problem in problems]
        blocks += ["### Not scored", "\n".join(items)]
    for board in boards:
        table = build_ranking_table(board)
        blocks += [f"### {escape_markdown(table.title)}", escape_markdown(table.caption)]
        if board.rows:
            blocks.append(export_markdown(table).rstrip())
        for unranked in board.unranked:
            blocks.append(escape_markdown(f"{unranked.model} is not ranked: {unranked.reason}."))
    return "\n\n".join(blocks) + "\n"
