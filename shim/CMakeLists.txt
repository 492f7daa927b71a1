# libagentguard.so
