package old.shop;

import org.junit.jupiter.api.Test;

class CartTest {
    @Test void adds() {}
}
