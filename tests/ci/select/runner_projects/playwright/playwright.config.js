module.exports = { projects: [{ name: 'chromium' }, { name: 'webkit' }], workers: 1 };
