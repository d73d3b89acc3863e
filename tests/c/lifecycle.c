/* The library inside someone else's process: threads, forks and dlclose.
 * Usage: lifecycle LIBRARY QUERY MATCHING_IMAGE */
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hz_rerank.h"

#define CHECK(condition)                                        \
  if (!(condition)) {                                           \
    fprintf(stderr, "line %d: %s\n", __LINE__, #condition);     \
    _exit(1);                                                   \
  }

static __typeof__(hz_create)* create;
static __typeof__(hz_destroy)* destroy;
static __typeof__(hz_rerank)* rerank;
static const void *query, *image;
static void* handle;
static float expected;
static int stop;

static float similarity(void) {
  hz_result result;
  CHECK(rerank(handle, &query, 1, &image, 1, 1, &result) == HZ_OK);
  return result.similarity;
}

static int thread_count(void) {
  int count = 0;
  DIR* tasks = opendir("/proc/self/task");
  CHECK(tasks != NULL);
  for (struct dirent* task; (task = readdir(tasks));) count += task->d_name[0] != '.';
  closedir(tasks);
  return count;
}

static void* keep_calling(void* unused) {
  do {
    CHECK(similarity() == expected);
  } while (!__atomic_load_n(&stop, __ATOMIC_RELAXED));
  return unused;
}

/* A child, and its own children, use the inherited handle and destroy it. A hang ends in SIGALRM. */
static void check_fork(int generations) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    CHECK(similarity() == expected);
    if (generations > 1) check_fork(generations - 1);
    destroy(handle);
    _exit(0);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char** argv) {
  CHECK(argc == 4);
  void* library = dlopen(argv[1], RTLD_NOW);
  CHECK(library != NULL);
  *(void**)&create = dlsym(library, "hz_create");
  *(void**)&destroy = dlsym(library, "hz_destroy");
  *(void**)&rerank = dlsym(library, "hz_rerank");
  query = argv[2];
  image = argv[3];

  CHECK(create("threads = 1", &handle) == HZ_OK);
  expected = similarity();
  CHECK(expected > HZ_VERIFIED_ABOVE && thread_count() == 1);
  destroy(handle);

  CHECK(create("threads = 4", &handle) == HZ_OK);
  check_fork(1);
  CHECK(similarity() == expected && thread_count() == 5);
  pthread_attr_t small_stack;
  pthread_t caller;
  CHECK(pthread_attr_init(&small_stack) == 0 && pthread_attr_setstacksize(&small_stack, 128 * 1024) == 0);
  CHECK(pthread_create(&caller, &small_stack, keep_calling, NULL) == 0);
  for (int i = 0; i < 20; i++) check_fork(2);
  __atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
  CHECK(pthread_join(caller, NULL) == 0);

  destroy(handle);
  CHECK(dlclose(library) == 0);
  for (int wait = 0; wait < 1000 && thread_count() > 1; wait++) usleep(10 * 1000);
  CHECK(thread_count() == 1);
  return 0;
}
