"""blackboard-review: review a git change, and fail on a blocker or a failed test."""

import argparse
import getpass
import io
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from blackboard import Authority, BlackboardError, Principal, Runtime

from . import git, reviewing
from .checks import lint
from .formats import FORMATS, plain
from .policy import SEVERITIES, ChangedCode, read_change

_EXITS = "It exits with 1 if the change fails, 0 if it does not, and 2 if the review could not be made."


def _shared(parser: argparse.ArgumentParser, *, first: bool) -> None:
    """They may come before a command's name or after it."""

    def add(name: str, default: str | None, help: str) -> None:
        parser.add_argument(name, default=default if first else argparse.SUPPRESS, help=help)

    add("--repo", ".", "a folder of the repository (default: this one)")
    add("--base", None, "what the change would be merged into (default: the default branch)")
    add("--head", None, "a commit to review (default: the working tree, untracked files too)")
    add(
        "--db", os.environ.get("BLACKBOARD_DB"), "a SQLite file or a PostgreSQL URL (default: a file in .git)"
    )
    add("--scope", "default", "keeps this repository's memory apart from others' in one database")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "blackboard-review", description=__doc__.partition(": ")[2], epilog=_EXITS
    )
    _shared(parser, first=True)
    parser.add_argument("--format", choices=FORMATS, default="text")
    parser.add_argument(
        "--fail-on",
        choices=[*SEVERITIES, "never"],
        default="blocker",
        help="the least severe finding that fails (default: blocker); a failed test does too, unless this is never",
    )
    parser.add_argument("--no-tests", action="store_true", help="do not run the change's tests")
    parser.add_argument("--model", help="adds a model's opinion, such as anthropic:NAME; it never decides")
    parser.set_defaults(command=_review)
    commands = parser.add_subparsers(title="commands", metavar="")
    for name, command in (
        ("dismiss", _dismiss),
        ("dismissals", _list),
        ("confirm", _confirm),
        ("revoke", _revoke),
    ):
        one = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        one.set_defaults(command=command)
        _shared(one, first=False)
        if command is not _list:
            one.add_argument(
                "id", help="the finding's id" if command is _dismiss else "the dismissal's, or its finding's"
            )
            one.add_argument("--as", dest="name", help="who is acting (default: your login)")
        if command in (_dismiss, _revoke):
            one.add_argument("--reason", required=True)
        if command is _dismiss:
            one.add_argument("--days", type=float, default=90, help="until it expires (default: 90)")
            one.add_argument(
                "--propose", action="store_true", help="as a member: a maintainer must confirm it"
            )
    return parser


def _change(given: argparse.Namespace) -> tuple[ChangedCode, str]:
    base = given.base or git.default_branch(git.top_folder(given.repo))
    return read_change(given.repo, base, given.head), base


def _open(given: argparse.Namespace) -> Runtime:
    repo, model = git.top_folder(given.repo), given.model
    own = Path(repo, git.git(repo, "rev-parse", "--git-common-dir").rstrip("\n")).resolve()
    if not given.db:
        return Runtime(own / "blackboard-review.db", llm=model)
    for path in (
        [] if given.db.startswith("postgres") else (Path(os.path.abspath(given.db)), Path(given.db).resolve())
    ):
        if path.is_relative_to(Path(repo).resolve()) and not path.is_relative_to(own):
            raise git.ReviewError(
                f"The database {given.db} is in the working tree, where a change could put dismissals of its own. "
                "Keep it outside, or leave out --db."
            )
    if given.command in (_list, _confirm, _revoke) and "://" not in given.db and not Path(given.db).exists():
        raise git.ReviewError(
            f"There is no database at {given.db}. Check --db, or run a review with it first."
        )
    return Runtime(given.db, llm=model)


def _who(given: argparse.Namespace) -> Principal:
    """Whoever can write to the database is trusted to say who they are."""
    try:
        name = given.name or getpass.getuser()
    except (KeyError, OSError):
        raise git.ReviewError("You have no login name here. Say who you are with --as.") from None
    if getattr(given, "propose", False):
        return Principal(name, Authority.MEMBER)
    return Principal(name, Authority.OWNER, {"maintainer"})


def _review(given: argparse.Namespace, rt: Runtime) -> int:
    change, base = _change(given)
    report = reviewing.review(
        rt, change, base, given.scope, fail_on=given.fail_on, run_tests=not given.no_tests
    )
    if given.model:
        reviewing.add_opinion(rt, change, given.scope, report)
    print(FORMATS[given.format](report))
    return 1 if report.failed else 0


def _dismiss(given: argparse.Namespace, rt: Runtime) -> int:
    """stop one finding from counting, for a time"""
    if not given.reason.strip() or not 0 < given.days <= 3660:
        raise git.ReviewError(
            "A dismissal needs a --reason in words, and --days of more than 0 and at most 3660."
        )
    finding = reviewing.finding_named(rt, given.scope, given.id)
    finding = finding or next((one for one in lint(_change(given)[0]) if one.id == given.id), None)
    if finding is None:
        raise git.ReviewError(
            f"Neither this change nor a recent review has a finding {given.id}. Copy its id from a review."
        )
    record = reviewing.dismiss(rt, given.scope, finding, given.reason, _who(given), given.days)
    then = (
        f"It counts once a maintainer runs `blackboard-review confirm {record.id}`." if given.propose else ""
    )
    print(
        plain(
            f"{record.id} dismisses {finding.path}: {finding.message}, until {record.expiry:%Y-%m-%d}. {then}".strip()
        )
    )
    return 0


def _list(given: argparse.Namespace, rt: Runtime) -> int:
    """list the dismissals that have not ended"""
    lines = [
        f"{record.id}: {one.finding} ({one.rule} in {one.path}), by {', '.join(record.speakers)}"
        f"{'' if 'maintainer' in record.provenance.roles else ', not confirmed'}"
        f"{f', until {record.expiry:%Y-%m-%d}' if record.expiry else ''}: {one.statement}"
        for record, one in reviewing.dismissals(rt, given.scope)
    ]
    print("\n".join(map(plain, lines)) or "There are no dismissals.")
    return 0


def _named(given: argparse.Namespace, rt: Runtime) -> list[str]:
    found = [
        record.id
        for record, one in reviewing.dismissals(rt, given.scope)
        if given.id in (record.id, one.finding)
    ]
    if not found:
        raise git.ReviewError(f"There is no dismissal {given.id}. `blackboard-review dismissals` lists them.")
    return found


def _confirm(given: argparse.Namespace, rt: Runtime) -> int:
    """as a maintainer, agree to a proposed dismissal"""
    print(f"Confirmed {rt.memory.confirm(_named(given, rt)[-1], by=_who(given)).id}.")
    return 0


def _revoke(given: argparse.Namespace, rt: Runtime) -> int:
    """take a dismissal back"""
    for id in _named(given, rt):
        rt.revoke(id, by=_who(given), reason=given.reason)
        print(f"Revoked {id}.")
    return 0


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    given = _parser().parse_args(arguments)
    try:
        if given.command is not _review and given.format != "text":
            raise git.ReviewError("Only a review takes --format. Leave it out.")
        if not find_spec("ruff"):
            raise git.ReviewError("ruff is not installed. Install typed-blackboard with its `review` extra.")
        with _open(given) as rt:
            return given.command(given, rt)
    except (git.ReviewError, BlackboardError, OSError) as error:
        print("\n".join(plain(f"error: {line}") for line in str(error).splitlines()), file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
