package cart

import "testing"

func TestAdd(t *testing.T)     {}
func TestAddMore(t *testing.T) {}

func TestRows(t *testing.T) {
	t.Run("a b", func(t *testing.T) {})
	t.Run("c", func(t *testing.T) {})
}
