/* HOLD(&mutex) locks it until the end of the scope. */
#pragma once

#include <pthread.h>

static inline void cleanup_unlock(pthread_mutex_t *const *mutex)
{
    pthread_mutex_unlock(*mutex);
}

#define HOLD(mutex)                                                                     \
    __attribute__((cleanup(cleanup_unlock), unused)) pthread_mutex_t *const held_lock = \
        (pthread_mutex_lock(mutex), mutex)
