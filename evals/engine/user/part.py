"""The user's side of one session: the script first, then whatever the model says."""

from collections.abc import Sequence

from evals.engine.asking import Asker, ModelError, Tally
from evals.engine.spec import Scenario
from evals.engine.transcript import EndReason, Turn, Usage
from evals.engine.user.farewells import only_farewells_left
from evals.engine.user.rewording import reworded
from evals.engine.user.speaking import speak

_NOTHING = Usage()


class UserPart:
    """Gives one message after another, and then says in `ended` why there are no more."""

    def __init__(self, asker: Asker | None, scenario: Scenario, *, reword: int = 0) -> None:
        self.ended: EndReason = "max_turns" if scenario.simulated else "script_finished"
        self._asker = asker
        self._scenario = scenario
        self._script = scenario.turns
        self._reword = reword
        self._tally = Tally()

    async def next_message(self, turns: Sequence[Turn]) -> str | None:
        """What to say after `turns`, or None when it is over. Raises ModelError."""
        if self._reword and self._script and not turns:
            self._script = await reworded(self._model(), self._scenario, self._reword, self._tally)
        if len(turns) < len(self._script):
            return self._script[len(turns)]
        if self.ended != "max_turns" or len(turns) >= self._scenario.turn_cap:
            return None
        utterance = await speak(self._model(), self._scenario, turns, self._tally)
        if utterance.last:
            self.ended = "user_finished"
        elif only_farewells_left(turns, utterance.text):
            self.ended = "farewell"
            return None
        return utterance.text or None

    def take_usage(self) -> Usage:
        """The tokens spent since this was last called."""
        usage, self._tally.usage = self._tally.usage, _NOTHING
        return usage

    def _model(self) -> Asker:
        if self._asker is None:
            raise ModelError("neither models.user nor models.judge is set")
        return self._asker
