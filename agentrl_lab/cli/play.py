"""Play werewolf yourself, or watch any mix of scripts and models play it."""

import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from agentrl_lab.cli.runs import Mine, learners_code
from agentrl_lab.errors import UserError, suggest
from agentrl_lab.utils.files import write_text
from agentrl_lab.utils.log import printable
from agentrl_lab.utils.settings import expand_home

if TYPE_CHECKING:
    from agentrl_lab.envs.protocol import Turn
    from agentrl_lab.tasks.werewolf.rules import Event, Move, Question

PLAYER = "a script such as scripted, sceptic or random, model:NAME, an endpoint's URL, or human"
Role = Literal["werewolf", "villager", "seer", "witch", "any", "none"]


def play(
    game: Annotated[Literal["werewolf"], typer.Argument(help="The game.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(help="Settings, such as werewolf.speech=free.")
    ] = None,
    role: Annotated[
        Role | None, typer.Option(help="Yours. By default any, or none if --games is given.")
    ] = None,
    wolves: Annotated[str, typer.Option(help=f"Who plays them: {PLAYER}.")] = "scripted",
    village: Annotated[str, typer.Option(help="Who plays the rest.")] = "scripted",
    seat: Annotated[list[str] | None, typer.Option(help="One seat, as in Ada=random.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Of the first game.")] = None,
    games: Annotated[
        int | None, typer.Option(min=1, help="Watch this many, on the held-out seeds.")
    ] = None,
    mine: Mine = False,
    replay: Annotated[
        Path | None, typer.Option(help="A new HTML file, to replay the first ten games in.")
    ] = None,
) -> None:
    """Play seven-player werewolf, or measure players against each other."""
    import torch

    from agentrl_lab.runs.replay import replay_page
    from agentrl_lab.tasks.werewolf.players import find_players
    from agentrl_lab.tasks.werewolf.rules import SEATS
    from agentrl_lab.tasks.werewolf.seeds import FIRST_HELD_OUT
    from agentrl_lab.tasks.werewolf.table import play_games
    from agentrl_lab.train.resolve import load_config, parse_overrides

    keys = parse_overrides(overrides or [])
    if unused := [key for key in keys if not key.startswith("werewolf.")]:
        raise UserError(f"play takes only werewolf.* settings, not {unused[0]}.")
    settings = load_config("werewolf-wolves", keys).werewolf  # type: ignore[attr-defined]
    if settings.trainable_target == "both":
        raise UserError("play counts one side's figures. Give werewolf.trainable_target a side.")
    if replay and (replay := expand_home(replay)).exists():
        raise UserError(f"{replay} already exists. Choose another --replay.")
    seats = parse_overrides(seat or [])
    if strangers := [name for name in seats if name not in SEATS]:
        raise UserError(f"There is no seat '{strangers[0]}'. {suggest(strangers[0], SEATS)}")
    names = {wolves, village, *map(str, seats.values())}
    role = role or ("none" if games or "human" in names else "any")
    first = seed if seed is not None else FIRST_HELD_OUT if games else random.randrange(10**9)
    players = {name: find_players(name, settings) for name in names - {"human"}}
    players["human"] = lambda seat, seed: Person(seat)

    def seating(seed: int, roles: dict[str, str]) -> dict[str, str]:
        sides = {name: wolves if dealt == "werewolf" else village for name, dealt in roles.items()}
        fitting = [name for name, dealt in roles.items() if role in (dealt, "any")]
        own = {random.Random(seed).choice(fitting): "human"} if fitting else {}
        return sides | {name: str(player) for name, player in seats.items()} | own

    with_person = role != "none" or "human" in names
    torch.manual_seed(first)
    with learners_code(mine):
        ends = play_games(
            range(first, first + (games or 1)),
            lambda game: {
                name: players[player](name, game.seed)
                for name, player in seating(game.seed, game.roles).items()
            },
            settings.trainable_target,
            at_once=1 if with_person else settings.concurrency,
            quiet=with_person or games is None,
        )
    if len(ends) <= 5:
        for number, end in enumerate(ends):
            print(f"\nThe whole game, with seed {first + number}:")
            for event in end.log:
                seen_by = ", ".join(event["seen_by"] or ["nobody"])
                secret = "" if event["seen_by"] is None else f"    [{seen_by}] "
                print(printable(secret + event["text"]))
    if len(ends) > 1:
        _print_totals(ends, settings.trainable_target)
    if replay:
        logs = {f"Seed {first + number}": end.log for number, end in enumerate(ends[:10])}
        write_text(replay, replay_page(logs))
        print(f"\nReplay: {replay}")


class Person:
    """A seat at the terminal. It shows that seat's view, and asks until the move is legal."""

    def __init__(self, seat: str) -> None:
        self.seat, self.n_read = seat, 0

    def move(self, view: Sequence["Event"], question: "Question") -> "Move":
        from agentrl_lab.tasks.werewolf import language

        news = language.news(self.seat, view[self.n_read :], separator="\n")
        self.n_read = len(view)
        asked = language.reminder(self.seat, view) + language.ask(question, free=True)
        print(printable(f"{news}\n{asked.strip()}"))
        while True:
            try:
                typed = input(f"{self.seat}> ")
            except EOFError:
                raise UserError("The input ended before the game did.") from None
            if move := language.read_move(typed, question, free=True):
                return move
            print(f"That is no legal move. {language.ask(question, free=True).strip()}")


def _print_totals(ends: Sequence["Turn"], side: str) -> None:
    from agentrl_lab.envs.protocol import with_ratios
    from agentrl_lab.runs.scores import show_interval

    totals: Counter[str] = Counter()
    kept = [end for end in ends if not end.dropped]
    for end in kept:
        totals.update(end.scores)
    print(f"\nThe {side} side, over {len(kept)} games. {len(ends) - len(kept)} were dropped.")
    for name, rate in with_ratios({k: total / len(kept) for k, total in totals.items()}).items():
        chances = totals[f"{name}/of"]
        note = f"of {chances}" if chances else show_interval(rate, len(kept))
        print(f"  {name}: {rate:.1%} ({note})")
