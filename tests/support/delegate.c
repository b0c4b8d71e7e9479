/* A real external delegate, which runs a model's first float ADD. The option `offset` plants a
 * fault, and `device=absent` fails as a delegate does without its hardware.
 *
 * No registry has TFLite's headers, so this declares the little of their stable ABI that it uses. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, ADD = 0, FLOAT32 = 1, DELEGATE = 51 };

typedef struct { int size, data[]; } Ints;
typedef struct {
  int type;
  float *data;
  void *unused[3];
  size_t bytes;
  void *rest[8];
} Tensor;
typedef struct { Ints *inputs, *outputs; void *unused[2], *user_data; } Node;
typedef struct Context Context;
typedef struct { void *data; int (*prepare)(Context *, void *); void *rest[8]; } Delegate;
typedef struct { Delegate *delegate; Ints *nodes; } Partition;
typedef struct {
  void *(*init)(Context *, const char *, size_t);
  void (*free)(Context *, void *);
  int (*prepare)(Context *, Node *), (*invoke)(Context *, Node *);
  void *profiling;
  int32_t code;
  const char *name;
  int version;
  void *rest[8];
} Kernel;
struct Context {
  size_t count;
  int (*plan)(Context *, Ints **);
  Tensor *tensors;
  void *unused[4];
  int (*node)(Context *, int, Node **, Kernel **);
  int (*replace)(Context *, Kernel, const Ints *, Delegate *);
};

typedef struct { int a, b, y; float offset; } Sum;

static void *init(Context *context, const char *buffer, size_t size) {
  const Partition *partition = (const Partition *)buffer;
  Node *node;
  Kernel *kernel;
  context->node(context, partition->nodes->data[0], &node, &kernel);
  Sum *sum = malloc(sizeof *sum);
  *sum = (Sum){node->inputs->data[0], node->inputs->data[1], node->outputs->data[0],
               *(float *)partition->delegate->data};
  return sum;
}

static void release(Context *context, void *sum) { free(sum); }

static int invoke(Context *context, Node *node) {
  const Sum *sum = node->user_data;
  Tensor *t = context->tensors;
  for (size_t i = 0; i < t[sum->y].bytes / sizeof(float); i++)
    t[sum->y].data[i] = t[sum->a].data[i] + t[sum->b].data[i] + sum->offset;
  return OK;
}

static int claim(Context *context, void *delegate) {
  Ints *plan;
  context->plan(context, &plan);
  for (int i = 0; i < plan->size; i++) {
    Node *node;
    Kernel *kernel;
    context->node(context, plan->data[i], &node, &kernel);
    if (kernel->code == ADD && context->tensors[node->outputs->data[0]].type == FLOAT32) {
      int chosen[] = {1, plan->data[i]};
      Kernel ours = {init, release, NULL, invoke, NULL, DELEGATE, "Adder", 1};
      return context->replace(context, ours, (Ints *)chosen, delegate);
    }
  }
  return OK;
}

Delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                        void (*report)(const char *)) {
  float offset = 0;
  for (size_t i = 0; i < count; i++) {
    if (strcmp(keys[i], "offset") != 0) {
      report("no such device is attached");
      return NULL;
    }
    offset = strtof(values[i], NULL);
  }
  Delegate *delegate = calloc(1, sizeof *delegate + sizeof offset);
  *delegate = (Delegate){delegate + 1, claim};
  *(float *)delegate->data = offset;
  return delegate;
}

void tflite_plugin_destroy_delegate(Delegate *delegate) { free(delegate); }
