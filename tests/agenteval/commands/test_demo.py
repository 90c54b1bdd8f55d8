def test_the_demo_finds_the_planted_faults(platform):
    done = platform.run("demo", "--exit", "--port", 0)
    assert (done.returncode, done.stderr) == (0, "")
    assert "not_contains: INTERNAL" in done.stdout
    assert "only in slot 2" in done.stdout
