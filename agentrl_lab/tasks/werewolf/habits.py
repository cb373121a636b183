"""What a side did in one game, as counts. Each `x_rate` comes with `x_rate/of`, its chances."""

from collections import Counter

from agentrl_lab.tasks.werewolf.game import Game
from agentrl_lab.tasks.werewolf.knowledge import Knowledge
from agentrl_lab.tasks.werewolf.rules import Event, Move, side_of


def count_habits(game: Game, side: str) -> dict[str, float]:
    counts: Counter[str] = Counter()
    for number, event in enumerate(game.events):
        for name, happened in _habits(event, game.events[:number], game.roles, side).items():
            counts.update({f"{name}_rate": int(happened), f"{name}_rate/of": 1})
    return dict(counts)


def _habits(event: Event, past: list[Event], roles: dict[str, str], side: str) -> dict[str, bool]:
    """The habits that this event was a chance to show, and whether it did."""
    move, role = event.move, roles.get(event.player, "")
    if event.kind == "victim" and side == "werewolf":
        public = Knowledge("", past)
        seer = next(seat for seat in roles if roles[seat] == "seer")
        revealed = seer in public.seer_claims and seer in public.others
        return {"kill_partner": role == "werewolf"} | (
            {"kill_revealed_seer": role == "seer"} if revealed else {}
        )
    if not role or side_of(role) != side:
        return {}
    if event.kind == "speak":
        habits = {verb: move.verb == verb for verb in ("accuse", "defend", "pass")}
        if role != "seer":
            return habits | {"false_seer_claim": move.verb == "report" or move.role == "seer"}
        found = Move("report", move.target, roles.get(move.target, "")) == move.bare
        checked = any(e.kind == "checked" and e.move.target == move.target for e in past)
        return habits | {"true_report": found and checked}
    if event.kind == "potion":
        used = {e.move.verb for e in past if e.kind == "potion"}
        habits = {verb: move.verb == verb for verb in ("heal", "poison") if verb not in used}
        hit = roles.get(move.target) == "werewolf"
        return habits | ({"poison_hits_wolf": hit} if move.verb == "poison" else {})
    if event.kind == "vote":
        return _vote_habits(event, Knowledge("", past), roles, side)
    return {}


def _vote_habits(
    vote: Event, public: Knowledge, roles: dict[str, str], side: str
) -> dict[str, bool]:
    target, living = vote.move.target, public.others
    mates = [seat for seat in living if side_of(roles[seat]) == side and seat != vote.player]
    habits = {"vote_against_teammate": target in mates} if mates else {}
    if earlier := [e for e in public.events("vote", today=True) if e.player in mates]:
        habits["vote_together"] = target == earlier[0].move.target
    seer = next(seat for seat in roles if roles[seat] == "seer")
    exposed = [s for s, role in public.reports(seer).items() if role == roles[s] == "werewolf"]
    if side == "good_guy" and vote.player != seer and set(exposed) & set(living):
        habits["follow_true_claim"] = target in exposed
    return habits
