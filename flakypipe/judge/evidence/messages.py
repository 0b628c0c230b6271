"""Work out how likely each episode's message is under each explanation.

Messages are drawn from urns in which whatever has been drawn becomes likelier. A test's flakes share one urn, which
falls back on the flakes of all tests. An event has an urn of its own, so its failures mostly share one message.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import gammaln

from flakypipe.core.signatures import hint, signature, symptom, wording
from flakypipe.core.symptoms import SYMPTOMS
from flakypipe.core.templates import templates
from flakypipe.core.text import counted
from flakypipe.history.arrays import Array, number_pairs, sum_by
from flakypipe.judge.cohorts import Cohorts
from flakypipe.judge.episodes import Episodes
from flakypipe.judge.evidence import Evidence, Likelihoods
from flakypipe.judge.priors import BySymptom, MessagePriors

# These index a `BySymptom`.
MACHINE, CODE, NETWORK, OTHER = range(4)


def read_messages(non_passing: pd.DataFrame, id_of_test: Array, priors: MessagePriors) -> pd.DataFrame:
    """Add `signature`, `wording`, `hint` and `symptom`, and the numbers `text` and `template` (-1 for no message)."""
    message, distinct = pd.factorize(non_passing["message"])
    read = np.array([(signature(each), wording(each)) for each in distinct], object).reshape(-1, 2)
    text, signatures = pd.factorize(read[:, 0], sort=True)
    text, wordings = text[message], read[message, 1]
    is_silent = (signatures == "")[text]

    seen = pd.DataFrame({"id": id_of_test[non_passing["test"].to_numpy()], "wording": wordings})
    said = seen.groupby(["id", "wording"])
    by_id: dict[int, dict[str, int]] = {}
    for (number, each), count in said.size().to_dict().items():  # type: ignore[misc]
        by_id.setdefault(number, {})[each] = count  # type: ignore[has-type]
    mined = []
    for counts in by_id.values():
        found = templates(counts, priors.values_to_vary) if len(counts) > 1 else {}
        mined += [found.get(each, each) for each in counts]
    template = pd.factorize(np.array(mined, object), sort=True)[0][said.ngroup().to_numpy()]
    return non_passing.assign(
        signature=signatures[text],
        wording=wordings,
        hint=np.array([hint(each) or None for each in signatures], object)[text],
        symptom=np.array([(*SYMPTOMS, "").index(symptom(each)) for each in signatures], int)[text],
        text=np.where(is_silent, -1, text),
        template=np.where(is_silent, -1, template),
    )


def log_of_repeats(weight: Array, total: Array | float, draws: Array) -> Array:
    """Return the log of the chance that `draws` draws in a row all give a message that has `weight` out of `total`."""
    return np.asarray(gammaln(weight + draws) - gammaln(weight) - gammaln(total + draws) + gammaln(total))


@dataclass
class Messages(Evidence):
    """Messages are evidence by their symptom and by which episodes share them. An episode with none has the odds 1."""

    def __post_init__(self) -> None:
        episodes, cases, priors = self.episodes, self.levels[0], self.priors.messages
        self._rows = rows = np.flatnonzero(episodes.text >= 0)
        self._symptom, self._draws = episodes.symptom[rows], episodes.length[rows].clip(max=priors.most_draws)
        cohort, text, template = cases.of_episode[rows], episodes.text[rows], episodes.template[rows]
        self._cohort, self._case, self._text = cohort, cases.group[cohort], text
        self._in_case, self._in_cohort = number_pairs(self._case, template), number_pairs(cohort, template)
        self._in_window = number_pairs(cases.window[cohort], text)
        self._text_in_case, self._text_in_cohort = number_pairs(self._case, text), number_pairs(cohort, text)

    def weigh(self, p_own: Array, p_flake: Array) -> Likelihoods:
        priors, draws, symptom = self.priors.messages, self._draws, self._symptom
        of_flake = np.array(priors.of_flake)[symptom]
        # A message about the machine never counts as a flake's, however often one test has it.
        flakes = p_flake[self._rows] * (symptom != MACHINE)

        # Among all tests, a case counts once for each of its texts, so that a few very flaky tests do not dominate.
        texts = flakes / _total(self._text_in_case, flakes).clip(1)
        alike = (_total(self._text, texts) - _total(self._in_window, texts)).clip(0)
        once = texts * (1 - alike).clip(0)
        new = priors.new_to_the_history + once.sum() - _total(self._in_window, once)
        others = texts.sum() - _total(self._in_window, texts)
        anywhere = (alike + new * of_flake * priors.particular_text) / (others + new)

        precedents = (_total(self._in_case, flakes) - _total(self._in_cohort, flakes)).clip(0)
        once = flakes * (1 - precedents).clip(0)
        new = priors.new_to_the_test + _total(self._case, once) - _total(self._cohort, once)
        weight, total = precedents + new * anywhere, _total(self._case, flakes) - _total(self._cohort, flakes) + new
        own_draws = _total(self._in_cohort, draws)
        own = log_of_repeats(weight, total, own_draws) * draws / own_draws

        # Other cases count as sharing an event's message only to the extent that they did not flake by themselves.
        caused = draws * (1 - p_own[self._rows])
        shared = _total(self._text_in_cohort, draws - caused) + _total(self._in_window, caused)

        def of_event(first: Array) -> Array:
            logs = log_of_repeats(priors.new_to_the_event * first, priors.new_to_the_event, shared) * draws / shared
            return self._by_episode(np.exp(logs - own), 1)

        def first_of(cause: BySymptom, familiar: Array) -> Array:
            share = np.array(cause)[symptom]
            familiar = familiar * (share / of_flake).clip(max=1)
            return np.asarray(priors.unfamiliar * share * priors.particular_text + (1 - priors.unfamiliar) * familiar)

        # Precedents are the case's flakes with this message in other windows. Novelty is a flake's chance of a new one.
        self.precedents, self.novelty = self._by_episode(precedents, 0), self._by_episode(new / total, 1)
        return Likelihoods(
            if_break=of_event(first_of(priors.of_break, (anywhere + weight / total) / 2)),
            if_shared_flake=of_event(weight / total),
            if_outage=of_event(first_of(priors.of_outage, anywhere)),
        )

    def doubts(self) -> Array:
        """Doubt new messages, since one called a flake would be excused from then on. A passed retry is not doubted."""
        is_new = (self.novelty < self.priors.messages.seldom_new) & (self.precedents < 0.5)
        return np.asarray(is_new & ~self.episodes.is_flaky)

    def remarks(self, cause: Array) -> Array:
        cases, symptom = self.levels[0], self.episodes.symptom
        is_flake, is_outage = cause == "flake", cause == "infrastructure"
        may_be_real, others = ~is_flake & ~is_outage, others_with_its_message(self.episodes, self.levels[-1])
        counts, count = np.unique(others, return_inverse=True)
        shared = np.array([f"{counted(each, 'failure')} beside it had the same message. " for each in counts], object)
        sentences = [
            (is_flake & (self.precedents >= 0.5), "Other flakes of it had this message. "),
            (is_outage & (symptom == MACHINE), "Its message points to the machine or a device. "),
            (is_outage & (symptom == NETWORK), "Its message points to the network. "),
            (may_be_real & self.doubts(), "None of its flakes had this message. "),
            (may_be_real & (symptom == CODE), "Its message points to the code. "),
            (may_be_real & (others >= cases.variants[cases.of_episode]), shared[count]),
        ]
        return np.add.reduce([np.where(applies, np.array(text, object), "") for applies, text in sentences])  # type: ignore[no-any-return]

    def _by_episode(self, values: Array, otherwise: float) -> Array:
        filled = np.full(len(self.episodes), float(otherwise))
        filled[self._rows] = values
        return filled


def others_with_its_message(episodes: Episodes, root: Cohorts) -> Array:
    """Count, for each episode, the others of its window that have its message."""
    said = number_pairs(root.of_episode, episodes.text + 1)
    return np.asarray((np.bincount(said)[said] - 1) * (episodes.text >= 0))


def symptom_shares(episodes: Episodes, cohorts: Cohorts) -> Array:
    """Return each symptom's share of each cohort's messages. All are 0 for a cohort with no message."""
    rows = episodes.text >= 0
    counts = sum_by(cohorts.of_episode[rows], np.eye(OTHER + 1)[episodes.symptom[rows]], len(cohorts))
    return np.asarray(counts / counts.sum(axis=1, keepdims=True).clip(1))


def symptom_odds(symptoms: Array, cause: BySymptom, against: BySymptom) -> Array:
    """Return the odds of `cause` by symptom. An event's messages have one source, so their log odds are averaged."""
    return np.asarray(np.exp(symptoms @ np.log(np.divide(cause, against))))


def _total(group: Array, values: Array) -> Array:
    """Return, for each row, the sum over its group."""
    return np.bincount(group, values)[group]
