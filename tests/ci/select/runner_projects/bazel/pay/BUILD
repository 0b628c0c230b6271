load("//:rules.bzl", "passing_test")

passing_test(name = "add")
