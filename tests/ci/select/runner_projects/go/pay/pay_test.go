package pay

import "testing"

func TestAdd(t *testing.T) {}
