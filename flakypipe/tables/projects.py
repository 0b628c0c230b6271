"""How each group of tests stands."""

from flakypipe.tables.declaration import TEXT, Column, Table, count, share

PROJECT_STATUS = Table(
    "project_status",
    "project",
    (
        Column("project", TEXT, "Its name in the setting `projects`; `all` where there are none."),
        Column(
            "state",
            TEXT,
            "`red` if a test is broken, `green` if all passed at the newest commit, else `uncertain`.",
            allowed=("red", "green", "uncertain"),
        ),
        share("p_green", "The probability that no test of it is really broken; null if it has none.").optional(),
        count("tests_not_run", "Its tests that neither passed nor failed at the newest commit, skipped ones aside."),
        count("tests", "Its tests with a result in the window."),
        count("tests_broken", "Those whose latest verdict is a real breakage, or that did not build or end in time."),
        count("tests_failing", "The others whose latest verdict is a failure, which may be a flake."),
        Column("commit", TEXT, "The newest commit of the history.").optional(),
        Column("reason", TEXT, "Why, in plain words.", is_free_text=True),
    ),
    key=("project",),
)
