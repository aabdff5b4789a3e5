from groundwire.streaming.engine.admission import Admission


def test_a_large_stream_is_not_overtaken_and_all_room_comes_back():
    admission = Admission(10)
    assert [
        admission.enqueue(*stream) for stream in [("a", 6), ("huge", 11), ("b", 8), ("c", 2), ("d", 1)]
    ] == [True, False, True, True, True]
    assert (admission.admit(), admission.use, admission.can_admit) == (["a"], 0.6, False)
    for leaving in ("c", "a", "huge"):
        admission.release(leaving)
    assert admission.admit() == ["b", "d"]
    for leaving in ("b", "d", "d"):
        admission.release(leaving)
    assert admission.use == 0
