"""The rules once more, in the plainest Python, to hold the Spark jobs against. It shares no code with them."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from functools import cached_property
from itertools import groupby, pairwise

PRECEDENCE = ["FLAKY", "PASSED", "FAILED", "FAILED_TO_BUILD", "ABORTED_BY_TOOL", "INTERNAL_ERROR", "PENDING", "SKIPPED"]
STEPS = {
    (False, False): "keep_succeed",
    (True, True): "keep_failed",
    (True, False): "positive",
    (False, True): "negative",
}


class NaiveModel:
    def __init__(self, results, commits, changes, as_of):
        self.commits, self.changes = commits, changes
        self.window_start = as_of - timedelta(days=29)
        listed = {row["commit"] for row in commits}
        history = [
            row
            for row in results
            if (row["branch"] in ("", "main") or row["commit"] in listed) and time_of(row).date() <= as_of
        ]
        times = {
            commit: min(time_of(row) for row in (commits if commit in listed else history) if row["commit"] == commit)
            for commit in listed | {row["commit"] for row in history}
        }
        position = defaultdict(
            lambda: float("inf"), {r["commit"]: r["position"] for r in commits if r["position"] != ""}
        )
        self.time = {commit: time for commit, time in times.items() if time.date() <= as_of}
        self.order = sorted(self.time, key=lambda commit: (self.time[commit], position[commit], commit))
        self.results = [row for row in history if row["commit"] in self.time]
        self.runs = defaultdict(lambda: defaultdict(list))
        for row in self.results:
            self.runs[row["test_id"], row["variant"]][row["commit"]].append(row)

    def month(self, commit):
        return f"{self.time[commit]:%Y-%m}"

    def verdicts(self, test):
        return [(commit, verdict(self.runs[test][commit])) for commit in self.order if commit in self.runs[test]]

    def passes_and_fails(self, test):
        return [(commit, said == "FAILED") for commit, said in self.verdicts(test) if said in PRECEDENCE[:3]]

    def steps(self, test):
        return [(b, a, STEPS[was, now]) for (a, was), (b, now) in pairwise(self.passes_and_fails(test))]

    def patterns(self, includes):
        return {
            test: tuple((commit, kind) for commit, _, kind in self.steps(test) if includes(commit) and is_edge(kind))
            for test in self.runs
        }

    def window_patterns(self):
        return self.patterns(lambda commit: self.time[commit].date() >= self.window_start)

    def outcomes(self):
        counted = Counter((time_of(row).date(), row["outcome"]) for row in self.results)
        return {(*key, count) for key, count in counted.items()}

    def edges(self):
        return {(*test, *step) for test in self.runs for step in self.steps(test) if is_edge(step[2])}

    def monthly_transitions(self):
        months = defaultdict(Counter)
        for test in self.runs:
            for commit, _, kind in self.steps(test):
                months[*test, self.month(commit)][kind] += 1
        return {
            (*key, *(n[kind] for kind in STEPS.values()), n["positive"] + n["negative"]) for key, n in months.items()
        }

    def clusters(self):
        return Counter(filter(None, self.window_patterns().values()))

    def tests(self):
        rows, clusters = set(), self.clusters()
        for test, pattern in self.window_patterns().items():
            recent = {
                verdict(results)
                for results in self.runs[test].values()
                if any(time_of(row).date() >= self.window_start for row in results)
            }
            clauses = [
                ("flaky", "FLAKY" in recent),
                ("shared_cause", clusters[pattern] >= 3),
                ("flaky", len(pattern) >= 4),
                ("pure_failure", pattern),
                ("always_failing", "FAILED" in recent),
                ("stable", "PASSED" in recent),
                ("no_verdict", True),
            ]
            if recent:
                rows.add((*test, len(pattern), clusters[pattern], next(label for label, holds in clauses if holds)))
        return rows

    @cached_property
    def failures(self):
        by_month = {
            month: self.patterns(lambda commit, month=month: self.month(commit) == month)
            for month in set(map(self.month, self.order))
        }
        rows = set()
        for test in self.runs:
            streaks = [
                (fails, [c for c, _ in run]) for fails, run in groupby(self.passes_and_fails(test), lambda v: v[1])
            ]
            for index, (fails, commits) in enumerate(streaks):
                if fails:
                    last_passed = streaks[index - 1][1][-1] if index else None
                    fixed = streaks[index + 1][1][0] if index + 1 < len(streaks) else None
                    month = self.month(commits[0])
                    rows.add((*test, last_passed, commits[0], fixed, len(commits), self.cause(test, month, by_month)))
        return rows

    def cause(self, test, month, patterns_by_month):
        pattern = patterns_by_month[month][test]
        if pattern and list(patterns_by_month[month].values()).count(pattern) >= 3:
            return "breakage"
        flaked = any(said == "FLAKY" and self.month(commit) == month for commit, said in self.verdicts(test))
        return "flake" if len(pattern) >= 4 or flaked else "breakage"

    def breakages(self):
        """The suspects of each."""
        return {
            tuple(self.order[self.order.index(last_passed) + 1 : self.order.index(first_failed) + 1])
            for _, _, last_passed, first_failed, _, _, cause in self.failures
            if cause == "breakage" and last_passed
        }

    def attribution(self, traits):
        """(month, trait): (commits, blame, rate), from pairs of commit and trait."""
        breakages, shares = self.breakages(), defaultdict(list)
        for commit, trait in set(traits):
            if commit in self.time:
                shares[self.month(commit), trait].append(sum(1 / len(each) for each in breakages if commit in each))
        return {key: (len(blames), sum(blames), sum(blames) / len(blames)) for key, blames in shares.items()}

    def extension_attribution(self):
        names = ((row["commit"], row["path"].rpartition("/")[2]) for row in self.changes)
        return self.attribution((c, name.rpartition(".")[2].lower() if "." in name else "(none)") for c, name in names)

    def author_attribution(self, pseudonym):
        return self.attribution((row["commit"], pseudonym(row["author"])) for row in self.commits)


def verdict(results):
    present = {row["outcome"] for row in results}
    if "PASSED" in present and present & {"FAILED", "ABORTED_BY_TOOL"}:
        return "FLAKY"
    return min(present, key=PRECEDENCE.index)


def is_edge(kind):
    return kind in ("positive", "negative")


def time_of(row):
    return datetime.fromisoformat(row["timestamp"])
