// One step of a rule on many variables, in one pass over memory.
// The loops are the formulas of _rules.py, which also works out their scalars.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <deque>
#include <vector>

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"
#include "tensorflow/core/platform/threadpool.h"

namespace tensorflow {
namespace {

// One row of the op's `scalars`. COLUMNS in _native.py has the same order.
template <class S>
struct Scalars {
  S rate, rate_decay, beta1, beta2, epsilon, rate_warming_up, rate_back, epsilon_back, beta,
      logbase, sign_decay;
};
constexpr int kColumns = sizeof(Scalars<double>) / sizeof(double);

// Consecutive elements of a variable, its gradient and its slots.
template <class S>
struct Span {
  int64_t size;
  S* x;
  const S* g;
  S *m, *v, *vhat;
  Scalars<S> s;

  void Moments(int64_t i) const {
    m[i] += (g[i] - m[i]) * (1 - s.beta1);
    v[i] += (g[i] * g[i] - v[i]) * (1 - s.beta2);
  }
  S Adaptive(int64_t i, S rate, const S* squares, S epsilon) const {
    return rate * m[i] / (std::sqrt(squares[i]) + epsilon);
  }
  // A decay of 0 must not turn an infinite weight into NaN.
  void Move(int64_t i, S change) const {
    x[i] -= s.rate_decay == 0 ? change : change + s.rate_decay * x[i];
  }
};

#define EACH(i, span) _Pragma("omp simd") for (int64_t i = 0; i < span.size; ++i)

template <class S>
void Adam(const Span<S> a) {
  EACH(i, a) {
    a.Moments(i);
    a.Move(i, a.Adaptive(i, a.s.rate, a.v, a.s.epsilon));
  }
}

template <class S>
void AMSGrad(const Span<S> a) {
  EACH(i, a) {
    a.Moments(i);
    // As in TensorFlow's kernel, a v that overflows and then turns NaN leaves the maximum alone.
    a.vhat[i] = a.v[i] > a.vhat[i] ? a.v[i] : a.vhat[i];
    a.Move(i, a.Adaptive(i, a.s.rate, a.vhat, a.s.epsilon));
  }
}

template <class S>
void RAdam(const Span<S> a) {
  EACH(i, a) {
    a.Moments(i);
    a.Move(i, a.Adaptive(i, a.s.rate, a.v, a.s.epsilon) + a.s.rate_warming_up * a.m[i]);
  }
}

template <class S>
void Adamirror(const Span<S> a) {
  EACH(i, a) {
    const S back = a.Adaptive(i, a.s.rate_back, a.v, a.s.epsilon_back);
    a.Moments(i);
    a.Move(i, a.Adaptive(i, a.s.rate, a.v, a.s.epsilon) + back);
  }
}

template <class S>
void PowerSign(const Span<S> a) {
  // The exponent takes only three values, so no element needs an exponential of its own.
  const S exponent = a.s.logbase * a.s.sign_decay;
  const S agreeing = std::exp(exponent), opposed = std::exp(-exponent);
  EACH(i, a) {
    const S g = a.g[i], m = a.m[i] = a.s.beta * a.m[i] + (1 - a.s.beta) * g;
    const S along = g < 0 ? -m : m;
    a.Move(i, a.s.rate * (along > 0 ? agreeing : along < 0 ? opposed : 1) * g);
  }
}

struct Rule {
  const char* name;
  int slots;
  void (*in_float)(Span<float>);
  void (*in_double)(Span<double>);
};
constexpr Rule kRules[] = {
    {"Adam", 2, Adam, Adam},
    {"AMSGrad", 3, AMSGrad, AMSGrad},
    {"RAdam", 2, RAdam, RAdam},
    {"Adamirror", 2, Adamirror, Adamirror},
    {"PowerSign", 1, PowerSign, PowerSign},
};

// One variable's part in a step. The step's elements are numbered through all variables.
struct Entry {
  Tensor* x;
  const Tensor* g;
  Tensor* slots[3];
  const double* scalars;
  int64_t first, end;
};

template <class T>
T* At(const Tensor* tensor, int64_t i) {
  return tensor ? static_cast<T*>(tensor->data()) + i : nullptr;
}

template <class S>
Span<S> SpanOf(const Entry& e, int64_t i, int64_t size, S* x, const S* g) {
  Span<S> span{size, x, g, At<S>(e.slots[0], i), At<S>(e.slots[1], i), At<S>(e.slots[2], i)};
  S narrowed[kColumns];
  std::copy_n(e.scalars, kColumns, narrowed);
  std::memcpy(&span.s, narrowed, sizeof span.s);
  return span;
}

template <class From, class To>
void Convert(const From* from, To* to, int64_t size) {
  typename TTypes<To>::UnalignedFlat(to, size) =
      typename TTypes<From>::UnalignedConstFlat(from, size).template cast<To>();
}

// 16-bit numbers go through float32 in pieces that stay in the nearest cache.
template <class T>
void UpdateNarrow(const Rule& rule, const Entry& e, int64_t begin, int64_t end) {
  constexpr int64_t kPiece = 1024;
  float x[kPiece], g[kPiece];
  const bool g_is_wide = e.g->dtype() == DT_FLOAT;
  for (int64_t i = begin; i < end; i += kPiece) {
    const int64_t size = std::min(kPiece, end - i);
    Convert(At<T>(e.x, i), x, size);
    if (!g_is_wide) Convert(At<T>(e.g, i), g, size);
    rule.in_float(SpanOf<float>(e, i, size, x, g_is_wide ? At<float>(e.g, i) : g));
    Convert(x, At<T>(e.x, i), size);
  }
}

void Update(const Rule& rule, const Entry& e, int64_t i, int64_t end) {
  switch (e.x->dtype()) {
    case DT_HALF:
      return UpdateNarrow<Eigen::half>(rule, e, i, end);
    case DT_BFLOAT16:
      return UpdateNarrow<bfloat16>(rule, e, i, end);
    case DT_FLOAT:
      return rule.in_float(SpanOf(e, i, end - i, At<float>(e.x, i), At<float>(e.g, i)));
    default:
      return rule.in_double(SpanOf(e, i, end - i, At<double>(e.x, i), At<double>(e.g, i)));
  }
}

void AppendHandles(const OpInputList& tensors, std::vector<const ResourceHandle*>* handles) {
  for (const Tensor& tensor : tensors) {
    for (int i = 0; i < tensor.NumElements(); ++i) {
      handles->push_back(At<ResourceHandle>(&tensor, i));
    }
  }
}

// Each thread takes the next block, so that one that wakes late or runs slowly holds up no other.
// With no more shards than threads, the pool lets the calling thread work too.
template <class Work>
void InBlocks(OpKernelContext* context, int64_t total, const Work& work) {
  constexpr int64_t kBlock = 1 << 15;
  thread::ThreadPool* pool = context->device()->tensorflow_cpu_worker_threads()->workers;
  const int64_t shards = std::clamp<int64_t>(total / (2 * kBlock), 1, pool->NumThreads());
  std::atomic<int64_t> next{0};
  pool->TransformRangeConcurrently(1, shards, [&](int64_t, int64_t) {
    for (int64_t i; (i = next.fetch_add(kBlock)) < total;) work(i, std::min(i + kBlock, total));
  });
}

class OnePass : public OpKernel {
 public:
  explicit OnePass(OpKernelConstruction* context) : OpKernel(context) {
    std::string name;
    OP_REQUIRES_OK(context, context->GetAttr("rule", &name));
    OP_REQUIRES_OK(context, context->GetAttr("rows", &rows_));
    for (const Rule& rule : kRules) rule_ = name == rule.name ? &rule : rule_;
    OP_REQUIRES(context, rule_, errors::InvalidArgument("there is no loop for ", name));
  }

  // It shares out its own work. An expensive op would first wait for another thread to wake.
  bool IsExpensive() override { return false; }

  void Compute(OpKernelContext* context) override {
    OpInputList variables, slots, gradients;
    OP_REQUIRES_OK(context, context->input_list("variables", &variables));
    OP_REQUIRES_OK(context, context->input_list("slots", &slots));
    OP_REQUIRES_OK(context, context->input_list("gradients", &gradients));
    const Tensor& scalars = context->input(context->num_inputs() - 1);
    std::vector<const ResourceHandle*> handles;
    AppendHandles(variables, &handles);
    AppendHandles(slots, &handles);
    const int count = gradients.size(), each = rule_->slots;
    const auto is_row = [&](int row) { return row >= 0 && row < scalars.dim_size(0); };
    OP_REQUIRES(context,
                handles.size() == count * (1 + each) && rows_.size() == count &&
                    scalars.dims() == 2 && scalars.dim_size(1) == kColumns &&
                    std::all_of(rows_.begin(), rows_.end(), is_row),
                errors::InvalidArgument("each variable needs slots, a gradient and scalars"));

    std::vector<core::RefCountPtr<Var>> state(handles.size());
    std::vector<mutex*> mutexes(state.size());
    for (int i = 0; i < state.size(); ++i) {
      OP_REQUIRES(context, LookupResource(context, *handles[i], &state[i]).ok(),
                  Uninitialised(*handles[i]));
      mutexes[i] = state[i]->mu();
    }

    // TensorFlow's dense kernels lock resource variables whatever `use_locking` says. They do it
    // in order of address, so that two updates cannot wait for each other.
    std::sort(mutexes.begin(), mutexes.end());
    mutexes.erase(std::unique(mutexes.begin(), mutexes.end()), mutexes.end());
    std::deque<mutex_lock> locks;
    for (mutex* each_mutex : mutexes) locks.emplace_back(*each_mutex);
    for (int i = 0; i < state.size(); ++i) {
      OP_REQUIRES(context, state[i]->is_initialized, Uninitialised(*handles[i]));
    }

    std::vector<Entry> entries(count);
    int64_t total = 0;
    for (int i = 0; i < count; ++i) {
      Entry& e = entries[i];
      e.x = state[i]->tensor();
      for (int j = 0; j < each; ++j) e.slots[j] = state[count + i * each + j]->tensor();
      e.g = &gradients[i];
      e.scalars = At<double>(&scalars, rows_[i] * kColumns);
      e.first = total;
      e.end = total += e.x->NumElements();
      OP_REQUIRES_OK(context, Check(e, *handles[i]));
    }
    for (const auto& variable : state) OP_REQUIRES_OK(context, Own(context, variable->tensor()));

    const auto update = [&](int64_t begin, int64_t end) {
      const auto is_before = [&](const Entry& e) { return e.end <= begin; };
      auto e = std::partition_point(entries.begin(), entries.end(), is_before);
      for (; e != entries.end() && e->first < end; ++e) {
        Update(*rule_, *e, std::max(begin, e->first) - e->first, std::min(end, e->end) - e->first);
      }
    };
    // A variable that is listed twice takes its steps in turn.
    if (mutexes.size() < state.size()) return update(0, total);
    InBlocks(context, total, update);
  }

 private:
  static absl::Status Uninitialised(const ResourceHandle& handle) {
    return errors::FailedPrecondition("variable ", handle.name(),
                                      " is uninitialized, or on another device");
  }

  static absl::Status Check(const Entry& e, const ResourceHandle& handle) {
    const DataType dtype = e.x->dtype(), wide = dtype == DT_DOUBLE ? DT_DOUBLE : DT_FLOAT;
    const auto misfit = [&](const char* what, const Tensor* other) {
      return errors::InvalidArgument("variable ", handle.name(), " is ", DataTypeString(dtype),
                                     e.x->shape().DebugString(), ", but its ", what, " is ",
                                     DataTypeString(other->dtype()), other->shape().DebugString());
    };
    if (dtype != wide && dtype != DT_HALF && dtype != DT_BFLOAT16) {
      return errors::InvalidArgument("variable ", handle.name(), " is ", DataTypeString(dtype),
                                     ", and not a real floating-point type");
    }
    if ((e.g->dtype() != dtype && e.g->dtype() != wide) || !e.g->IsSameSize(*e.x)) {
      return misfit("gradient", e.g);
    }
    for (const Tensor* slot : e.slots) {
      if (slot && (slot->dtype() != wide || !slot->IsSameSize(*e.x))) return misfit("slot", slot);
    }
    return absl::OkStatus();
  }

  // An earlier read may share the variable's buffer, and must keep the values that it read.
  static absl::Status Own(OpKernelContext* context, Tensor* tensor) {
    if (tensor->RefCountIsOne() || !tensor->NumElements()) return absl::OkStatus();
    Tensor copy;
    TF_RETURN_IF_ERROR(context->allocate_temp(tensor->dtype(), tensor->shape(), &copy));
    std::memcpy(copy.data(), tensor->data(), tensor->TotalBytes());
    *tensor = std::move(copy);
    return absl::OkStatus();
  }

  const Rule* rule_ = nullptr;
  std::vector<int> rows_;
};

// `slots` holds those of the first variable, then those of the next, in any number of tensors.
// `rows` gives each variable's row of `scalars`.
REGISTER_OP("ResourceApplyOnePass")
    .Input("variables: N * resource")
    .Input("slots: M * resource")
    .Input("gradients: G")
    .Input("scalars: double")
    .Attr("N: int")
    .Attr("M: int")
    .Attr("G: list(type)")
    .Attr("rule: string")
    .Attr("rows: list(int)")
    .SetShapeFn(shape_inference::NoOutputs);

REGISTER_KERNEL_BUILDER(Name("ResourceApplyOnePass").Device(DEVICE_CPU), OnePass);

}  // namespace
}  // namespace tensorflow
