"""Declare every number that the judge assumes, with its reason. docs/architecture.md has the equations."""

# ruff: noqa: RUF009  (the defaults are tuples)

from dataclasses import dataclass
from typing import NamedTuple

Numbers = tuple[float, ...]


class Rate(NamedTuple):
    """A rate is learned from data, and starts as if `events` had already been seen in `opportunities`."""

    events: float
    opportunities: float

    def after(self, events: float, opportunities: float) -> float:
        return (self.events + events) / (self.opportunities + opportunities)


class BySymptom(NamedTuple):
    """Each field is the share of a cause's messages that have that symptom."""

    machine: float
    code: float
    network: float
    other: float


class BySpread(NamedTuple):
    """Each field is the share of a cause's wide events that strike that many variants. `all` means nearly all."""

    few: float
    some: float
    all: float


@dataclass(frozen=True)
class OwnFlakePriors:
    # Flake rates lie orders of magnitude apart. At the last rate a test counts as broken, though it sometimes passes.
    rates: Numbers = (0, 0.0005, 0.0015, 0.004, 0.01, 0.025, 0.06, 0.12, 0.25, 0.4, 0.5, 0.8)
    mostly_failing_is_broken: bool = True
    # A test that fails on this many commits in a row is broken, unless its flakes last as long with `by_chance`.
    surely_broken: int = 5
    by_chance: float = 0.01
    # Google reports that 16% of its tests flake, most of them rarely.
    rate_shares: Numbers = (0.8, 0.03, 0.03, 0.03, 0.03, 0.025, 0.02, 0.015, 0.008, 0.004, 0.004, 0.004)
    # Stickiness is the chance that a flake carries over into the next run. Of three kinds of test, most have little.
    stickiness: Numbers = (0.02, 0.15, 0.4)
    kind_shares: Numbers = (0.6, 0.3, 0.1)
    # The flakiest tests keep a fixed stickiness, since they are too few to learn from and unlike the rest.
    stickiness_of_the_worst: Numbers = (0.4, 0.55, 0.6)
    # A flake's retry fails fairly often, because it meets some of the same conditions.
    retry_fails: float = 0.25
    # The shares and chances above count as this many observations, so a month of history outweighs them.
    weight: float = 20
    # As likely as not, a test flakes as it does on its other variants and with its other parameters.
    weight_of_case: float = 0.5


@dataclass(frozen=True)
class SharedFlakePriors:
    # Few groups have a shared fixture that fails now and then.
    rates: Numbers = (0, 0.003, 0.01, 0.03, 0.1)
    rate_shares: Numbers = (0.96, 0.01, 0.01, 0.01, 0.01)
    weight: float = 30
    # A shared flake may happen again on the next run, but never on a third.
    longest: int = 2


@dataclass(frozen=True)
class BreakPriors:
    # One group of tests breaks at these rates: per commit that changes more than prose, and from outside per commit.
    per_change: Rate = Rate(0.27, 600)
    from_outside: Rate = Rate(0.03, 600)
    # Changing a path named like the test is far riskier, and so is a test's first run.
    per_touch: Rate = Rate(0.3, 30)
    at_birth: Rate = Rate(0.3, 30)
    # Many unrelated suites break at this rate per commit. It starts equal to an outage's, so the evidence must decide.
    wide: Rate = Rate(1, 200)
    # Time to fix is a mixture of geometric laws with these means, in commits: from a revert to a neglected test.
    mean_commits_to_fix: Numbers = (2, 5, 12, 40, 200)
    # Breaks that are fixed at once look like flakes. Without this cap, the fit would explain flakes as such breaks.
    most_fixed_at_once: float = 0.3
    # A passing break is gone by the next run with no fix, as when a dependency was briefly out of step. There are this
    # many for each break that needs a fix: the first number is for one case, and the second for several.
    passes_by_itself: tuple[float, float] = (0.05, 0.3)
    # Only this share of that rate applies while the changes that ended a failure are unknown, as on the first night.
    passes_unseen: float = 0.25
    # This share of fixes change no path named like the test and no file of the suspects. The prior shares count as
    # `weight_of_fixes` observations.
    fix_not_visible: float = 0.25
    weight_of_fixes: float = 2
    reads_fixes: bool = True
    # For each reach, this share of breaks hit only some variants. With fewer episodes, any flake would look like one.
    on_some_variants: float = 0.035
    fewest_on_some_variants: int = 5
    # Code that fails nearly all tests does so on every variant. A smaller break is more often limited to one platform.
    spread_of_all: BySpread = BySpread(few=0.01, some=0.07, all=0.92)
    spread_of_part: BySpread = BySpread(few=0.15, some=0.25, all=0.6)


@dataclass(frozen=True)
class OutagePriors:
    # These rates are per run. A wide outage hits unrelated tests, and a local one a group that needs what is missing.
    wide: Rate = Rate(1, 200)
    local: Rate = Rate(0.1, 600)
    # An outage reaches its n-th run with the chance n ** -decay: two in three last one run, but a few last weeks.
    decay: float = 1.5
    # An outage that hits tests at random hits the same tests again with the chance of its reach to this power.
    same_tests_again: float = 3
    # Machines mostly fail one at a time.
    spread: BySpread = BySpread(few=0.6, some=0.15, all=0.25)
    # A retry mostly lands on the same bad worker.
    retry_fails: float = 0.9
    # A variant is struck if its share of failing tests is at least this part of the worst variant's.
    struck: float = 0.25
    # A run is dead if this share of its variant's tests failed, and at least `fewest_dead` of them.
    dead_share: float = 0.7
    fewest_dead: int = 20


@dataclass(frozen=True)
class MessagePriors:
    # Broken code seldom fills a disk, and a bad machine seldom loses an attribute. Flakes are mostly waits and sockets.
    of_flake: BySymptom = BySymptom(machine=0.01, code=0.04, network=0.2, other=0.75)
    of_break: BySymptom = BySymptom(machine=0.005, code=0.4, network=0.015, other=0.58)
    of_outage: BySymptom = BySymptom(machine=0.45, code=0.001, network=0.25, other=0.299)
    # One given text has this chance among the texts of its symptom. The lower it is, the more a shared message means.
    particular_text: float = 0.01
    # A new message has this weight in the urn of a test's flakes, and in the urn of all flakes.
    # Each message that was seen only once adds 1 to the weight.
    new_to_the_test: float = 0.5
    new_to_the_history: float = 3
    # A new message has this weight in an event's urn, since the failures of one event mostly share a message.
    new_to_the_event: float = 0.5
    # This share of breaks and outages have a message unlike any flake's.
    unfamiliar: float = 0.5
    # A flake that carries over repeats its message, so at most this many of a failure's verdicts count as draws.
    most_draws: int = 3
    # A word is masked once it has had this many values. Of two, one may be a break: `0 == 4` among `3 == 4`.
    values_to_vary: int = 3
    # A new message is never excused if the test would flake with a new one less often than this.
    seldom_new: float = 0.25


@dataclass(frozen=True)
class ReachPriors:
    # Reach is the share of its group that an event hits, on all variants or on the variants where something failed.
    # Every cause has the same choices, or in a large group the best-fitting number would decide the cause.
    everywhere: Numbers = (0.02, 0.08, 0.25, 0.55, 0.98)
    on_failing_variants: Numbers = (0.3, 0.7, 0.98)
    # A wide event accounts for one of these shares of the episodes in its window.
    explained: Numbers = (0.15, 0.4, 0.7, 0.98)
    # Fewer unrelated suites are a coincidence, unless most of a variant fails, in `fewest_in_one_suite` cases or more.
    fewest_unrelated: int = 4
    fewest_in_one_suite: int = 20
    # Unrelated tests often fail together by chance, so they count for less than related tests in choosing a window.
    weight_of_unrelated: float = 0.3


@dataclass(frozen=True)
class BlamePriors:
    # Risk grows more slowly than the number of files changed, and even a tiny change has some risk.
    power_of_size: float = 0.7
    least_size: float = 0.3
    # A folder or extension starts at average risk, as if it had caused this many breakages.
    of_folder: float = 0.2
    of_extension: float = 3
    # This share of culprits have a word of the test's id in their title. No word is rarer than `rarest_in_titles`.
    named_in_title: float = 0.1
    rarest_in_titles: float = 0.01
    # A commit has the odds 1 if the test runs a file that it changed. These odds apply if the test only imports the
    # files, if the records cannot tell, and if the commit cannot reach the test (records miss a little).
    only_imported: float = 0.5
    reach_unknown: float = 0.3
    out_of_reach: float = 0.01


@dataclass(frozen=True)
class DecisionPriors:
    # Calling a real break flaky is the worst error, so a `p_breakage` between these limits and 0.5 gives `unknown`.
    most_doubt: float = 0.1
    most_doubt_while_failing: float = 0.05
    # A failure of more commits than this is never excused. LUCI and TestGrid draw the line here too.
    longest_flake: int = 2
    # The flakes of other tests are not enough to excuse a test that is failing now and has never flaked.
    needs_precedent: bool = True


@dataclass(frozen=True)
class Priors:
    own: OwnFlakePriors = OwnFlakePriors()
    shared: SharedFlakePriors = SharedFlakePriors()
    breaks: BreakPriors = BreakPriors()
    outages: OutagePriors = OutagePriors()
    messages: MessagePriors = MessagePriors()
    reach: ReachPriors = ReachPriors()
    blame: BlamePriors = BlamePriors()
    decision: DecisionPriors = DecisionPriors()
    # The fit ends after this many rounds, or once a round moves no more than the share `settled` of the belief.
    rounds: int = 6
    settled: float = 0.01


PRIORS = Priors()
