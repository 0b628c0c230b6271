"""Every number that the judge assumes, with its reason. docs/architecture.md has the equations that they enter."""

# ruff: noqa: RUF009  (the defaults are tuples)

from dataclasses import dataclass
from typing import NamedTuple

Numbers = tuple[float, ...]


class Rate(NamedTuple):
    """A rate to be learned, which starts as if so many events had been seen in so many opportunities."""

    events: float
    opportunities: float

    def after(self, events: float, opportunities: float) -> float:
        return (self.events + events) / (self.opportunities + opportunities)


class BySymptom(NamedTuple):
    """The share of a cause's messages that tell of each kind of trouble."""

    machine: float
    code: float
    network: float
    other: float


class BySpread(NamedTuple):
    """The share of a cause's wide events that strike one variant or few, some, and nearly all."""

    few: float
    some: float
    all: float


@dataclass(frozen=True)
class OwnFlakePriors:
    # Flake rates lie orders of magnitude apart. At the last a test is broken, with the odd lucky pass.
    rates: Numbers = (0, 0.0005, 0.0015, 0.004, 0.01, 0.025, 0.06, 0.12, 0.25, 0.4, 0.5, 0.8)
    mostly_failing_is_broken: bool = True
    # So is a test that fails on this many commits in a row, unless its own flakes last as long with this chance.
    surely_broken: int = 5
    by_chance: float = 0.01
    # Google reports that 16% of its tests flake, most of them rarely.
    rate_shares: Numbers = (0.8, 0.03, 0.03, 0.03, 0.03, 0.025, 0.02, 0.015, 0.008, 0.004, 0.004, 0.004)
    # The chance that a flake carries over into the next run. Tests are of three kinds in this, most hardly sticky.
    stickiness: Numbers = (0.02, 0.15, 0.4)
    kind_shares: Numbers = (0.6, 0.3, 0.1)
    # The flakiest tests are too few to learn from, and unlike the rest.
    stickiness_of_the_worst: Numbers = (0.4, 0.55, 0.6)
    # A retry meets some of the same conditions.
    retry_fails: float = 0.25
    # The shares and chances above count as so many observations, so a month of history outweighs them.
    weight: float = 20
    # As likely as not, a test flakes as it does on its other variants and with its other parameters.
    weight_of_case: float = 0.5


@dataclass(frozen=True)
class SharedFlakePriors:
    # Few groups have a shared fixture that fails now and then.
    rates: Numbers = (0, 0.003, 0.01, 0.03, 0.1)
    rate_shares: Numbers = (0.96, 0.01, 0.01, 0.01, 0.01)
    weight: float = 30
    # It may happen again on the next run, and never on a third.
    longest: int = 2


@dataclass(frozen=True)
class BreakPriors:
    # For one group of tests: per commit that changes more than prose, and per commit of any kind, from outside.
    per_change: Rate = Rate(0.27, 600)
    from_outside: Rate = Rate(0.03, 600)
    # Changing a path named like the test is far riskier, and so is a test's first run.
    per_touch: Rate = Rate(0.3, 30)
    at_birth: Rate = Rate(0.3, 30)
    # Per commit, a break of many unrelated suites. It starts as likely as an outage, so the evidence must decide.
    wide: Rate = Rate(1, 200)
    # Time to fix is a mixture of geometric laws with these means, in commits: from a revert to a neglected test.
    mean_commits_to_fix: Numbers = (2, 5, 12, 40, 200)
    # Breaks that are fixed at once look like flakes. Unchecked, they would come to explain those too.
    most_fixed_at_once: float = 0.3
    # For each break that needs a fix, those that are gone by the next run with none, as when a dependency was briefly
    # out of step: for one case, and for several.
    passes_by_itself: tuple[float, float] = (0.05, 0.3)
    # How far that applies when it is not known what ended it, as on the first night.
    passes_unseen: float = 0.25
    # The share of fixes that change nothing named like the test and no file of the suspects; and its weight.
    fixed_from_afar: float = 0.25
    weight_of_fixes: float = 2
    reads_fixes: bool = True
    # The share of breaks that keep to some variants, for each reach. A smaller one would pass for any flake.
    on_some_variants: float = 0.035
    fewest_on_some_variants: int = 5
    # Code that fails nearly everything does so on every variant. A break of a part keeps to one platform more often.
    spread_of_all: BySpread = BySpread(few=0.01, some=0.07, all=0.92)
    spread_of_part: BySpread = BySpread(few=0.15, some=0.25, all=0.6)


@dataclass(frozen=True)
class OutagePriors:
    # Per run: of unrelated tests, and of one group that needs what is missing.
    wide: Rate = Rate(1, 200)
    local: Rate = Rate(0.1, 600)
    # It reaches its n-th run with the chance n to the minus this: two in three last one run, but a few last weeks.
    decay: float = 1.5
    # One that hits tests at random hits the same ones again with the chance of its reach to this power.
    same_tests_again: float = 3
    # Machines mostly fail one at a time.
    spread: BySpread = BySpread(few=0.6, some=0.15, all=0.25)
    # A retry mostly lands on the same bad worker.
    retry_fails: float = 0.9
    # A variant is struck if its share of failing tests is at least this part of the worst variant's.
    struck: float = 0.25
    # A run is dead if this share of its variant's tests failed, and at least so many.
    dead_share: float = 0.7
    fewest_dead: int = 20


@dataclass(frozen=True)
class MessagePriors:
    # Broken code seldom fills a disk, and a bad machine seldom loses an attribute. Flakes are mostly waits and sockets.
    of_flake: BySymptom = BySymptom(machine=0.01, code=0.04, network=0.2, other=0.75)
    of_break: BySymptom = BySymptom(machine=0.005, code=0.4, network=0.015, other=0.58)
    of_outage: BySymptom = BySymptom(machine=0.45, code=0.001, network=0.25, other=0.299)
    # The chance of one given text among those of its symptom. It sets how much it means that two failures share one.
    particular_text: float = 0.01
    # A test's next flake has a new message as if it had had this many messages of that kind already.
    # Each message that it showed only once adds one.
    new_to_the_test: float = 0.5
    new_to_the_history: float = 3
    # The same for the failures of one event, which mostly say one thing.
    new_to_the_event: float = 0.5
    # The share of breaks and outages whose message is unlike any flake's.
    unfamiliar: float = 0.5
    # A flake that carries over repeats its message, so only so many of a failure's verdicts count as fresh draws.
    most_draws: int = 3
    # With two values, the odd one may be a break: `assert 0 == 4` among `assert 3 == 4`.
    values_to_vary: int = 3
    # A new message is never excused if the test would flake with a new one less often than this.
    seldom_new: float = 0.25


@dataclass(frozen=True)
class ReachPriors:
    # The share of its group that an event hits: on all variants, or on those where something failed. Every cause has
    # the same choices, or in a large group the best-fitting number would decide the cause.
    everywhere: Numbers = (0.02, 0.08, 0.25, 0.55, 0.98)
    on_failing_variants: Numbers = (0.3, 0.7, 0.98)
    # The share of what failed in its window that a wide event accounts for.
    explained: Numbers = (0.15, 0.4, 0.7, 0.98)
    # Fewer unrelated suites than this are a coincidence, unless they hold most of a variant's tests and so many cases.
    fewest_unrelated: int = 4
    fewest_in_one_suite: int = 20
    # Unrelated tests coincide all the time, so in choosing a window they only settle what relatives leave open.
    weight_of_unrelated: float = 0.3


@dataclass(frozen=True)
class BlamePriors:
    # Risk grows more slowly than the number of files changed, and a change of next to nothing keeps some.
    power_of_size: float = 0.7
    least_size: float = 0.3
    # A folder's or extension's risk starts as usual, as if it had caused so many breakages.
    of_folder: float = 0.2
    of_extension: float = 3
    # This share of culprits have a word of the test's id in their title. No word counts as rarer than the second.
    named_in_title: float = 0.1
    rarest_in_titles: float = 0.01
    # Against a commit that changed a file which the test runs: one whose files it only imports; one of which the
    # records cannot tell; and one that it cannot reach, since records miss a little.
    only_imported: float = 0.5
    reach_unknown: float = 0.3
    out_of_reach: float = 0.01


@dataclass(frozen=True)
class DecisionPriors:
    # Calling a real break flaky is the worst error, so from these up to a half the cause is `unknown`.
    most_doubt: float = 0.1
    most_doubt_while_failing: float = 0.05
    # A failure of more commits than this is never excused. LUCI and TestGrid draw the line here too.
    longest_flake: int = 2
    # What other tests tend to do is too little to excuse one that is failing now and has never flaked.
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
    # The fit ends after so many rounds of expectation and maximisation, or when one moves this share of the belief.
    rounds: int = 6
    settled: float = 0.01


PRIORS = Priors()
