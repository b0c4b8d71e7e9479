from workbench.runtimes.logs import quoted


def test_a_message_that_litert_repeats_for_each_tensor_is_given_once():
    said = "".join(
        f"quantized_dimension must be in range [0, 1). Was 3.Tensor {index} is invalid."
        for index in range(33, 47)
    )
    assert quoted(said) == (
        "\n  quantized_dimension must be in range [0, 1). Was 3. Tensor 33 is invalid."
        " (and 13 more like it)"
    )


def test_different_lines_stay_and_routine_ones_go():
    log = "INFO: started\nconv.cc:12 a != b\nNo module named tf.Tensor\x1b\nconv.cc:12 a != b"
    assert quoted(log) == "\n  conv.cc:12 a != b\n  No module named tf.Tensor\\x1b"


def test_a_long_line_is_cut_between_words():
    assert quoted("abcdefgh " * 100).endswith(" abcdefgh ...")
