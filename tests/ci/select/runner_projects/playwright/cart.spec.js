const { test } = require('@playwright/test');

test('adds', () => {});
test('adds more', () => {});
test.describe('checkout', () => {
  test('adds', () => {});
  test('a > b # [c]', () => {});
});
