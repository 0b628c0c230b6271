package shop;

import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CartTest {
    @Test void adds() {}

    @Test void addsMore() {}

    @ParameterizedTest @ValueSource(ints = {1, 2}) void rows(int count) {}

    @Nested class Inner {
        @Test void nests() {}

        @Test void adds() {}
    }
}
