"""How likely each episode's message is under each explanation.

Messages are drawn from urns in which whatever has been drawn becomes likelier. A test's flakes share one urn, which
falls back on the flakes of all tests. An event has an urn of its own, so its failures mostly say the same.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import gammaln

from flakypipe.core.signatures import hint, signature, symptom, wording
from flakypipe.core.symptoms import SYMPTOMS
from flakypipe.core.templates import templates
from flakypipe.history.arrays import Array, pair, sum_by
from flakypipe.pipeline.judge.cohorts import Cohorts
from flakypipe.pipeline.judge.episodes import Episodes
from flakypipe.pipeline.judge.priors import BySymptom, MessagePriors

# Places in a `BySymptom`.
MACHINE, CODE, NETWORK, OTHER = range(4)


def read_messages(incidents: pd.DataFrame, id_of_test: Array, priors: MessagePriors) -> pd.DataFrame:
    """Adds `signature`, `wording`, `hint`, `symptom`, and as numbers `text` and `template`: -1 for no message."""
    message, distinct = pd.factorize(incidents["message"])
    read = np.array([(signature(each), wording(each)) for each in distinct], object).reshape(-1, 2)
    text, signatures = pd.factorize(read[:, 0], sort=True)
    text, wordings = text[message], read[message, 1]
    is_silent = (signatures == "")[text]

    seen = pd.DataFrame({"id": id_of_test[incidents["test"].to_numpy()], "wording": wordings})
    said = seen.groupby(["id", "wording"])
    by_id: dict[int, dict[str, int]] = {}
    for (number, each), count in said.size().to_dict().items():  # type: ignore[misc]
        by_id.setdefault(number, {})[each] = count  # type: ignore[has-type]
    mined = []
    for counts in by_id.values():
        found = templates(counts, priors.values_to_vary) if len(counts) > 1 else {}
        mined += [found.get(each, each) for each in counts]
    template = pd.factorize(np.array(mined, object), sort=True)[0][said.ngroup().to_numpy()]
    return incidents.assign(
        signature=signatures[text],
        wording=wordings,
        hint=np.array([hint(each) or None for each in signatures], object)[text],
        symptom=np.array([(*SYMPTOMS, "").index(symptom(each)) for each in signatures], int)[text],
        text=np.where(is_silent, -1, text),
        template=np.where(is_silent, -1, template),
    )


def log_of_repeats(weight: Array, total: Array | float, draws: Array) -> Array:
    """That so many draws in a row all give a message which has this weight in the urn, out of the total."""
    return np.asarray(gammaln(weight + draws) - gammaln(weight) - gammaln(total + draws) + gammaln(total))


@dataclass(frozen=True)
class MessageChances:
    """By episode. The first three are relative to an own flake's, and 1 for an episode with no message."""

    if_broken: Array
    if_shared_flake: Array
    if_outage: Array
    # The flakes of its case in other windows that had this message, and the chance that one has a new message.
    precedents: Array
    novelty: Array
    # Other failures of its window with this message.
    sharers: Array


class Messages:
    def __init__(self, episodes: Episodes, cases: Cohorts, priors: MessagePriors) -> None:
        self._priors, self._size = priors, len(episodes)
        self._rows = rows = np.flatnonzero(episodes.text >= 0)
        self._symptom, self._draws = episodes.symptom[rows], episodes.length[rows].clip(max=priors.most_draws)
        cohort, text, template = cases.of_episode[rows], episodes.text[rows], episodes.template[rows]
        self._cohort, self._case, self._text = cohort, cases.group[cohort], text
        self._in_case, self._in_cohort = _numbered(self._case, template), _numbered(cohort, template)
        self._in_window = _numbered(cases.window[cohort], text)
        self._text_in_case, self._text_in_cohort = _numbered(self._case, text), _numbered(cohort, text)

    def chances(self, p_own: Array, p_flake: Array) -> MessageChances:
        """Given how likely each episode is to be an own flake, and a flake of either sort."""
        priors, draws, symptom = self._priors, self._draws, self._symptom
        of_flake = np.array(priors.of_flake)[symptom]
        # A machine's trouble stays the machine's, however often one test meets it.
        flakes = p_flake[self._rows] * (symptom != MACHINE)

        # Among all tests, a case counts once for each of its texts, so that a few very flaky tests do not set the tone.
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

        # Other cases share the message with an event only as far as they did not flake by themselves.
        caused = draws * (1 - p_own[self._rows])
        shared = _total(self._text_in_cohort, draws - caused) + _total(self._in_window, caused)

        def of_event(first: Array) -> Array:
            logs = log_of_repeats(priors.new_to_the_event * first, priors.new_to_the_event, shared) * draws / shared
            return self._by_episode(np.exp(logs - own), 1)

        def first_of(cause: BySymptom, familiar: Array) -> Array:
            share = np.array(cause)[symptom]
            familiar = familiar * (share / of_flake).clip(max=1)
            return np.asarray(priors.unfamiliar * share * priors.particular_text + (1 - priors.unfamiliar) * familiar)

        return MessageChances(
            if_broken=of_event(first_of(priors.of_break, (anywhere + weight / total) / 2)),
            if_shared_flake=of_event(weight / total),
            if_outage=of_event(first_of(priors.of_outage, anywhere)),
            precedents=self._by_episode(precedents, 0),
            novelty=self._by_episode(new / total, 1),
            sharers=self._by_episode(_total(self._in_window, np.ones(len(flakes))) - 1, 0),
        )

    def symptoms(self, cohorts: Cohorts) -> Array:
        """By cohort and symptom: its share of the cohort's messages. All 0 where there are none."""
        counts = sum_by(cohorts.of_episode[self._rows], np.eye(OTHER + 1)[self._symptom], len(cohorts))
        return np.asarray(counts / counts.sum(axis=1, keepdims=True).clip(1))

    def _by_episode(self, values: Array, otherwise: float) -> Array:
        filled = np.full(self._size, float(otherwise))
        filled[self._rows] = values
        return filled


def symptom_odds(symptoms: Array, cause: BySymptom, against: BySymptom) -> Array:
    """An event's messages have one source, so their symptoms count once: as the mean of their log odds."""
    return np.asarray(np.exp(symptoms @ np.log(np.divide(cause, against))))


def _numbered(high: Array, low: Array) -> Array:
    return np.unique(pair(high, low), return_inverse=True)[1]


def _total(group: Array, values: Array) -> Array:
    """For each row, the sum over its group."""
    return np.bincount(group, values)[group]
