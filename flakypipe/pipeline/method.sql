-- The method, top to bottom. docs/method.md states it in words.
--
-- Flaky tests flip often and at random. Real breakages flip rarely, and many tests flip together. So:
--
--     verdicts -> steps -> edges and monthly transitions -> clusters -> labels and failures -> blame -> rates
--
-- The first link is rule 3: all results of a test on a commit fold into one verdict. It alone touches every result, so
-- it is array code, in history/folding.py. The verdicts arrive here as `streaks`: 400 passes in a row are one row to
-- sort. Most tests never fail and have no edge to find, so history/totals.py only counts their steps.
--
-- Each task runs these statements in DuckDB, on the tests of its shard. Only those marked "all shards" need every test.
-- A `$name` is a setting or a constant; see method.py. What takes one, or is read twice, is a TABLE and no VIEW.

-- All shards: how many results each day had of each outcome, and who can fix those.
CREATE VIEW outcomes AS
SELECT day, outcome, owner, sum(results) AS results, sum(duration_us) / 1e6 AS duration_s
FROM results_by_day LEFT JOIN owners USING (outcome)
GROUP BY day, outcome, owner;

-- Rule 4: link each streak of a test to its neighbours. Within a streak, no step flips.
CREATE TABLE steps AS
SELECT *,
    lag(is_failing) OVER history AS was_failing,
    lead(is_failing) OVER history AS will_fail,
    lag(last_position) OVER history AS previous_position,
    lead(first_position) OVER history AS next_position
FROM streaks
WINDOW history AS (PARTITION BY test_id, variant ORDER BY first_position);

-- The steps that flip: negative from passing to failing, and positive back.
CREATE TABLE edges AS
SELECT test_id, variant, steps.month, later.position, later.commit, later.time AS committed_at,
    earlier.commit AS previous_commit,
    if(is_failing, 'negative', 'positive') AS edge
FROM steps
JOIN commits later ON later.position = first_position
JOIN commits earlier ON earlier.position = previous_position
WHERE is_failing != was_failing;

-- Each test's steps of the four kinds, by the month of the later commit.
CREATE VIEW monthly_transitions AS
SELECT test_id, variant, month,
    sum(if(is_failing, 0, steps_kept)) AS keep_succeed,
    sum(if(is_failing, steps_kept, 0)) AS keep_failed,
    count(*) FILTER (WHERE was_failing AND NOT is_failing) AS positive_edges,
    count(*) FILTER (WHERE is_failing AND NOT was_failing) AS negative_edges,
    count(*) FILTER (WHERE is_failing != was_failing) AS transitions
FROM (SELECT *, length - if(is_failing = was_failing, 0, 1) AS steps_kept FROM steps)
WHERE length > 1 OR was_failing IS NOT NULL
GROUP BY test_id, variant, month
UNION ALL
SELECT test_id, variant, month, steps, 0, 0, 0, 0 FROM months_without_failure;

-- The window may reach into months that did not change. Those are not read again, and their edges are as stored.
CREATE TABLE window_edges AS
SELECT test_id, variant, position, commit, edge, 'window' AS period
FROM (
    SELECT test_id, variant, commit, edge FROM edges WHERE month >= $first_month_read
    UNION ALL
    SELECT test_id, variant, commit, edge FROM earlier_edges
) JOIN commits USING (commit)
WHERE is_in_window;

-- Rule 5: each test's pattern of edges, and its cluster. A period is the window, or a calendar month.
CREATE TABLE patterns AS
WITH listed AS (
    SELECT test_id, variant, period, count(*) AS transitions,
        to_json(list({'commit': commit, 'edge': edge} ORDER BY position))::TEXT AS listed_edges
    FROM (SELECT * FROM window_edges UNION ALL SELECT test_id, variant, position, commit, edge, month FROM edges)
    GROUP BY test_id, variant, period
)
SELECT test_id, variant, period, transitions,
    left(sha256(listed_edges), 16) AS cluster_id,
    if(period = 'window', listed_edges, NULL) AS pattern
FROM listed;

-- All shards: the window's clusters, and those of any period that several tests share.
CREATE VIEW pattern_clusters AS
SELECT cluster_id, count(*) AS size, transitions, pattern FROM patterns WHERE period = 'window' GROUP BY ALL;

CREATE TABLE shared_clusters AS
SELECT period, cluster_id, count(*) AS size FROM patterns GROUP BY ALL HAVING size > 1;

CREATE TABLE flips AS
SELECT test_id, variant, period, transitions, cluster_id, coalesce(size, 1) AS cluster_size
FROM patterns LEFT JOIN shared_clusters USING (period, cluster_id);

-- Rule 6: the first label that fits each test with a result in the window.
CREATE TABLE rule_tests AS
SELECT test_id, variant, cluster_id, last_result_at, file, runner,
    coalesce(transitions, 0) AS transitions,
    coalesce(cluster_size, 0) AS cluster_size,
    CASE
        WHEN has_flaky THEN 'flaky'
        WHEN cluster_size >= $shared_cause_tests THEN 'shared_cause'
        WHEN transitions >= $flaky_transitions THEN 'flaky'
        WHEN transitions >= 1 THEN 'pure_failure'
        WHEN has_failed THEN 'always_failing'
        WHEN has_passed THEN 'stable'
        ELSE 'no_verdict'
    END AS rule_label,
    has_collided AS has_collision,
    duration_us / nullif(timed_results, 0) / 1e6 AS mean_duration_s
FROM activity LEFT JOIN (SELECT * FROM flips WHERE period = 'window') USING (test_id, variant);

-- Rule 7: each unbroken run of a test's failing verdicts. One that crosses months consists of several streaks.
CREATE VIEW failing_runs AS
WITH numbered AS (
    SELECT *,
        max(if(was_failing, NULL, first_position)) OVER (
            PARTITION BY test_id, variant ORDER BY first_position ROWS UNBOUNDED PRECEDING
        ) AS first_failed_position
    FROM steps
    WHERE is_failing
)
SELECT test_id, variant, first_failed_position,
    min(month) AS month,
    max(previous_position) FILTER (WHERE NOT was_failing) AS last_passed_position,
    max(last_position) AS last_failed_position,
    max(next_position) FILTER (WHERE NOT will_fail) AS fixed_position,
    sum(length) AS length,
    min_by(has_flaked, first_position) AS has_flaked
FROM numbered
GROUP BY test_id, variant, first_failed_position;

-- Tests that flip in step share a cause. One that flips often, or on one commit, flakes.
CREATE TABLE rule_causes AS
SELECT failing_runs.*,
    CASE
        WHEN cluster_size >= $shared_cause_tests THEN 'breakage'
        WHEN transitions >= $flaky_transitions OR has_flaked THEN 'flake'
        ELSE 'breakage'
    END AS rule_cause,
    CASE
        WHEN cluster_size >= $shared_cause_tests THEN cluster_size || ' tests flipped in step that month.'
        WHEN transitions >= $flaky_transitions THEN 'The test flipped ' || transitions || ' times that month.'
        WHEN has_flaked THEN 'The test both passed and failed on one commit that month.'
        ELSE 'The test rarely flipped that month.'
    END AS rule_reason
FROM failing_runs LEFT JOIN (SELECT *, period AS month FROM flips) USING (test_id, variant, month);

-- A failure that began in a month which is not read again keeps the cause that it was given then.
CREATE TABLE rule_failures AS
SELECT test_id, variant, runs.month, length,
    last_passed_position, first_failed_position, last_failed_position, fixed_position,
    passed.commit AS last_passed_commit,
    failed.commit AS first_failed_commit,
    failed.time AS first_failed_at,
    fixed.commit AS fixed_commit,
    fixed.month AS fixed_month,
    coalesce(settled.rule_cause, runs.rule_cause) AS rule_cause,
    coalesce(settled.rule_reason, runs.rule_reason) AS rule_reason
FROM rule_causes runs
LEFT JOIN (
    SELECT test_id, variant, first_failed_position, rule_cause, rule_reason
    FROM earlier_failures
    WHERE month < $first_month_read
) settled USING (test_id, variant, first_failed_position)
LEFT JOIN commits passed ON passed.position = last_passed_position
JOIN commits failed ON failed.position = first_failed_position
LEFT JOIN commits fixed ON fixed.position = fixed_position;

-- Rule 8: failures with the same suspects are one breakage. The model in judge/ replaces these three.
CREATE TABLE failures AS
SELECT rule_failures.*, commits.month AS fixed_month,
    rule_cause AS cause,
    if(rule_cause = 'breakage', 1.0, 0.0) AS p_breakage,
    CASE WHEN rule_cause = 'breakage' AND last_passed_commit IS NOT NULL
        THEN left(sha256(to_json([last_passed_commit, first_failed_commit])::TEXT), 16)
    END AS breakage_id,
    CASE WHEN last_passed_commit IS NOT NULL THEN first_failed_commit END AS culprit,
    rule_reason AS reason
FROM rule_failures LEFT JOIN commits ON position = fixed_position;

CREATE VIEW tests AS SELECT * FROM rule_tests;

-- All shards, from here on: a breakage's blame, shared evenly by the commits after the last pass.
CREATE VIEW suspects AS
WITH breakages AS (
    SELECT DISTINCT breakage_id, last_passed_position, first_failed_position FROM failures WHERE breakage_id IS NOT NULL
), shares AS (
    SELECT breakage_id,
        1 / (first_failed_position - last_passed_position) AS blame,
        unnest(generate_series(last_passed_position + 1, first_failed_position)) AS position
    FROM breakages
)
SELECT breakage_id, commit, blame FROM shares JOIN commits USING (position);

-- Each commit with its blame, which is the expected number of breakages that it caused, and its author if known.
CREATE TABLE blamed_commits AS
SELECT commit, month, author, coalesce(blame, 0) AS blame
FROM commits
LEFT JOIN (SELECT commit, sum(blame) AS blame FROM suspects GROUP BY commit) USING (commit)
LEFT JOIN authors USING (commit);

CREATE TABLE changed_files AS SELECT * FROM blamed_commits JOIN changes USING (commit);

CREATE VIEW file_churn AS
SELECT * FROM changed_files JOIN (
    SELECT month, path, count(*) AS edits, count(DISTINCT author) AS editors FROM changed_files GROUP BY month, path
) churn USING (month, path);

-- Each commit once for each trait that it has: its author, its files' extensions, and how often and by how many
-- people its files were changed that month.
CREATE VIEW commit_traits AS
SELECT commit, month, blame, 'author' AS trait, author AS value FROM blamed_commits WHERE author IS NOT NULL
UNION SELECT commit, month, blame, 'extension', extension FROM changed_files
UNION SELECT commit, month, blame, 'changes', band FROM file_churn JOIN bands ON edits BETWEEN fewest AND most
UNION SELECT commit, month, blame, 'authors', band FROM file_churn JOIN bands ON editors BETWEEN fewest AND most;

-- Rule 9: the blame on commits with a trait, over all commits with that trait, by month.
-- Blame is a Poisson count, because one commit can cause several breakages, and its interval is the score interval.
-- The shrunk rate is the posterior mean under a gamma prior with the mean and spread of the month's rates.
-- Sums of doubles differ in their last bits with the order of rows, so they are rounded.
CREATE TABLE blame_by_trait AS
SELECT month, trait, value, count(*) AS commits, round(sum(blame) * $scale) / $scale AS blame
FROM commit_traits
GROUP BY month, trait, value;

CREATE VIEW rate_moments AS
SELECT *,
    sum(blame) OVER peers / sum(commits) OVER peers AS mean,
    sum(blame * blame / commits) OVER peers / sum(commits) OVER peers AS mean_square,
    (count(*) OVER peers - 1) / sum(commits) OVER peers AS share_by_chance
FROM blame_by_trait
WINDOW peers AS (PARTITION BY month, trait);

CREATE TABLE rate_estimates AS
SELECT *,
    blame + $z * $z / 2 AS centre,
    $z * sqrt(blame + $z * $z / 4) AS margin,
    mean / nullif(greatest(mean_square - mean * mean - mean * share_by_chance, pow($least_spread * mean, 2)), 0)
        AS prior_commits
FROM rate_moments;

CREATE TABLE breakage_rates AS
SELECT month, trait, value, commits, blame,
    blame / commits AS rate,
    round(greatest(centre - margin, 0) / commits * $scale) / $scale AS rate_low,
    round((centre + margin) / commits * $scale) / $scale AS rate_high,
    round(coalesce((blame + mean * prior_commits) / (commits + prior_commits), 0) * $scale) / $scale AS shrunk_rate
FROM rate_estimates;

CREATE VIEW extension_attribution AS SELECT *, value AS extension FROM breakage_rates WHERE trait = 'extension';

CREATE VIEW file_attribution AS SELECT * FROM breakage_rates WHERE trait IN ('changes', 'authors');

CREATE TABLE author_attribution AS
SELECT *, value AS author, $key_id AS key_id FROM breakage_rates WHERE trait = 'author';
