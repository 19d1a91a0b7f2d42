#include "ops/linalg.h"

// Eigen is slow to compile, so this is the one file that has its decompositions, for two types and one
// layout.
#define EIGEN_DONT_VECTORIZE
#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>

#include "base/convert.h"
#include "ops/broadcast.h"
#include "ops/function_table.h"

namespace thaw::core {
namespace {

struct Matrices {
  Shape batch;
  int64_t rows;
  int64_t columns;
};

Matrices matrices(const Shape& shape) {
  require(!shape.has_rank() || shape.rank() >= 2, "the shape {} is not that of matrices", shape);
  return {shape.slice(0, -2), shape[-2], shape[-1]};
}

Matrices operand(const Infer& in, int i) {
  require_kind(in.common_dtype(0, in.count()), kInexact, "linear algebra");
  return matrices(in.shape(i));
}

Matrices square_operand(const Infer& in) {
  const auto [batch, rows, columns] = operand(in, 0);
  require(compatible(rows, columns), "the matrices of the shape {} are not square", in.shape(0));
  return {batch, std::max(rows, columns), std::max(rows, columns)};
}

Matrices real_operand(const Infer& in) {
  if (is_complex(in.dtype(0))) refuse("this decomposition is implemented for real matrices only");
  return operand(in, 0);
}

void infer_square(Infer& in) {
  const Matrices a = square_operand(in);
  in.result(in.dtype(0), a.batch + Shape{a.rows, a.rows});
}

void infer_solve(Infer& in) {
  const Matrices a = square_operand(in);
  const Matrices b = operand(in, 1);
  require(compatible(a.rows, b.rows), "the matrices {} and {} differ in their rows", in.shape(0),
          in.shape(1));
  in.result(in.dtype(0), broadcast(a.batch, b.batch) + Shape{std::max(a.rows, b.rows), b.columns});
}

void infer_log_determinant(Infer& in) {
  for (int i = 0; i < 2; ++i) in.result(in.dtype(0), square_operand(in).batch);
}

void infer_lu(Infer& in) {
  infer_square(in);
  require_kind(in.attrs.dtype("dtype"), kIntegers, "a permutation");
  in.result(in.attrs.dtype("dtype"), in.results[0].shape.slice(0, -1));
}

void infer_qr(Infer& in) {
  const auto [batch, rows, columns] = real_operand(in);
  const int64_t inner = in.attrs.flag("full") ? rows : std::min(rows, columns);
  in.result(in.dtype(0), batch + Shape{rows, inner});
  in.result(in.dtype(0), batch + Shape{inner, columns});
}

void infer_svd(Infer& in) {
  const auto [batch, rows, columns] = real_operand(in);
  const int64_t inner = std::min(rows, columns);
  const bool is_full = in.attrs.flag("full");
  in.result(in.dtype(0), batch + Shape{inner});
  in.result(in.dtype(0), batch + Shape{rows, is_full ? rows : inner});
  in.result(in.dtype(0), batch + Shape{columns, is_full ? columns : inner});
}

void infer_eigen(Infer& in) {
  in.result(in.dtype(0), real_operand(in).batch + Shape{square_operand(in).rows});
  infer_square(in);
}

// Each function takes one or two matrices, and gives every result as a matrix.
template <typename T>
struct Algebra {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
  using Stored = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using Results = std::vector<Matrix>;
  struct Problem {
    Matrix a;
    Matrix b;
    const Attrs& attrs;
  };

  static Matrix filled(int64_t rows, int64_t columns, T value) {
    return Matrix::Constant(rows, columns, value);
  }
  static Matrix identity(int64_t rows, int64_t columns) { return Matrix::Identity(rows, columns); }

  static void require_pivots(const Matrix& triangular) {
    for (int64_t i = 0; i < triangular.rows(); ++i)
      require(triangular(i, i) != T(0), "the matrix is not invertible");
  }

  static Matrix solve_general(const Matrix& a, const Matrix& b) {
    if (b.size() == 0) return b;
    const Eigen::PartialPivLU<Matrix> factors(a);
    require_pivots(factors.matrixLU());
    return factors.solve(b);
  }

  static Results inverse(const Problem& p) { return {solve_general(p.a, identity(p.a.rows(), p.a.rows()))}; }

  static Results solve(const Problem& p) {
    const std::string& part = p.attrs.text("part");
    if (part == "all" || p.b.size() == 0) return {solve_general(p.a, p.b)};
    if (part == "lower") return {p.a.template triangularView<Eigen::Lower>().solve(p.b)};
    return {p.a.template triangularView<Eigen::Upper>().solve(p.b)};
  }

  static Results log_determinant(const Problem& p) {
    T sign = 1;
    double logarithm = 0;
    if (p.a.size() > 0) {
      const Eigen::PartialPivLU<Matrix> factors(p.a);
      sign = static_cast<double>(factors.permutationP().determinant());
      for (int64_t i = 0; i < p.a.rows(); ++i) {
        const T pivot = factors.matrixLU()(i, i);
        logarithm += std::log(std::abs(pivot));
        sign *= pivot / std::abs(pivot);
      }
    }
    if (!std::isfinite(logarithm))
      return {filled(1, 1, 0), filled(1, 1, logarithm > 0 ? INFINITY : -INFINITY)};
    return {filled(1, 1, sign), filled(1, 1, logarithm)};
  }

  static Results lu(const Problem& p) {
    const Eigen::PartialPivLU<Matrix> factors(p.a);
    require_pivots(factors.matrixLU());
    Matrix order(p.a.rows(), 1);
    for (int row = 0; row < p.a.rows(); ++row) order(factors.permutationP().indices()[row], 0) = row;
    return {factors.matrixLU(), order};
  }

  static Results cholesky(const Problem& p) {
    const Eigen::LLT<Matrix> factors(p.a);
    const Matrix lower =
        factors.info() == Eigen::Success ? factors.matrixLLT() : filled(p.a.rows(), p.a.rows(), NAN);
    return {lower.template triangularView<Eigen::Lower>()};
  }

  static Results qr(const Problem& p) {
    const int64_t inner = p.attrs.flag("full") ? p.a.rows() : std::min(p.a.rows(), p.a.cols());
    if (p.a.size() == 0) return {identity(p.a.rows(), inner), filled(inner, p.a.cols(), 0)};
    const Eigen::HouseholderQR<Matrix> factors(p.a);
    Matrix q = identity(p.a.rows(), inner);
    factors.householderQ().applyThisOnTheLeft(q);
    const Matrix r = factors.matrixQR().template triangularView<Eigen::Upper>();
    return {q, r.topRows(inner)};
  }

  // By TensorFlow's method, which decides the signs of the vectors.
  static Results svd(const Problem& p) {
    const bool is_full = p.attrs.flag("full");
    const int64_t inner = std::min(p.a.rows(), p.a.cols());
    if (p.a.size() == 0 || !p.a.allFinite()) {
      Results results = {filled(inner, 1, NAN)};
      for (const int64_t length : {p.a.rows(), p.a.cols()}) {
        const int64_t count = is_full ? length : inner;
        results.push_back(inner == 0 ? identity(length, count) : filled(length, count, NAN));
      }
      return results;
    }
    const Eigen::BDCSVD<Matrix> factors(
        p.a, is_full ? Eigen::ComputeFullU | Eigen::ComputeFullV : Eigen::ComputeThinU | Eigen::ComputeThinV);
    return {factors.singularValues(), factors.matrixU(), factors.matrixV()};
  }

  static Results eigen(const Problem& p) {
    const Eigen::SelfAdjointEigenSolver<Matrix> solver(p.a);
    require(solver.info() == Eigen::Success, "the eigenvalues were not found; the matrix may have NaN in it");
    return {solver.eigenvalues(), solver.eigenvectors()};
  }

  static Matrix matrix_at(const Tensor& tensor, int64_t index) {
    return Eigen::Map<const Stored>(tensor.data<T>() + index * tensor.dim(-2) * tensor.dim(-1),
                                    tensor.dim(-2), tensor.dim(-1));
  }

  static void run(KernelCall& k, Results (*function)(const Problem&)) {
    std::vector<Tensor> outputs;
    for (int i = 0; i < k.output_count(); ++i)
      outputs.push_back(Tensor::allocate(kDTypeOf<T>, k.output(i).shape()));
    if (std::ranges::all_of(outputs, [](const Tensor& output) { return output.size() == 0; })) return;
    const Tensor a = convert(k[0], kDTypeOf<T>);
    const Tensor b = k.count() > 1 ? convert(k[1], kDTypeOf<T>) : Tensor::allocate(kDTypeOf<T>, {0, 0});
    const auto [a_batch, rows, columns] = matrices(a.shape());
    const Shape b_batch = matrices(b.shape()).batch;
    const BroadcastWalk walk(broadcast(a_batch, b_batch), {&a_batch, &b_batch});
    walk.walk_in_parallel(
        1000 + 10 * rows * columns, [&](int64_t position, const auto& offsets, int64_t count) {
          for (int64_t i = 0; i < count; ++i) {
            const Results results = function({matrix_at(a, offsets[0] + i * walk.steps()[0]),
                                              matrix_at(b, offsets[1] + i * walk.steps()[1]), k.attrs});
            for (size_t j = 0; j < results.size(); ++j) {
              const Matrix& result = results[j];
              T* target = outputs[j].data<T>() + (position + i) * result.size();
              Eigen::Map<Stored>(target, result.rows(), result.cols()) = result;
            }
          }
        });
    for (int i = 0; i < k.output_count(); ++i) convert_into(outputs[i], k.output(i));
  }
};

using Real = Algebra<double>;
using Complex = Algebra<Complex128>;

template <auto kReal, auto kComplex>
void run(KernelCall& k) {
  is_complex(k[0].dtype()) ? Complex::run(k, kComplex) : Real::run(k, kReal);
}

template <auto kReal>
void run_real(KernelCall& k) {
  Real::run(k, kReal);
}

}  // namespace

const OpDef op::inverse{"Inverse", {1}, infer_square, run<Real::inverse, Complex::inverse>};
const OpDef op::solve{"Solve", {2}, infer_solve, run<Real::solve, Complex::solve>};
const OpDef op::log_determinant{
    "LogDeterminant", {1}, infer_log_determinant, run<Real::log_determinant, Complex::log_determinant>};
const OpDef op::lu{"LU", {1}, infer_lu, run<Real::lu, Complex::lu>};
const OpDef op::cholesky{"Cholesky", {1}, infer_square, run<Real::cholesky, Complex::cholesky>};
const OpDef op::qr{"QR", {1}, infer_qr, run_real<Real::qr>};
const OpDef op::svd{"SVD", {1}, infer_svd, run_real<Real::svd>};
const OpDef op::self_adjoint_eigen{"SelfAdjointEigen", {1}, infer_eigen, run_real<Real::eigen>};

}  // namespace thaw::core
