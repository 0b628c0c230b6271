load("//:rules.bzl", "passing_test")

[passing_test(name = name) for name in ["add", "add_more", "a+b", "aab"]]

passing_test(name = "by_hand", tags = ["manual"])
