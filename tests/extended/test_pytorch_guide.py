from guides import follow


def test_the_guide_to_tests_in_python_can_be_followed():
    follow("python-tests.md")
