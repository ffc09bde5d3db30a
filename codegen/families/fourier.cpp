// Fourier transforms by Stockham's algorithm. Each lane is a signal, so no stage moves anything across lanes.
//
//   transpose the item's signals into one half of scratch
//   for each stage, each frequency so far, and each position that is left:
//     multiply `radix` points by their twiddle factors, and transform them into the other half
//   transpose the spectra into the result

#include "kiln/ir/primitives/fourier.h"

#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/families/kernel.h"

namespace kiln::emit {
namespace {

struct Complex {
  Expr re, im;

  Complex operator+(const Complex& z) const { return {re + z.re, im + z.im}; }
  Complex operator-(const Complex& z) const { return {re - z.re, im - z.im}; }
  Complex operator*(const Complex& z) const {
    return {multiply_add(re, z.re, -(im * z.im)), multiply_add(re, z.im, im * z.re)};
  }
  Complex times_i() const { return {-im, re}; }
};
using Points = std::vector<Complex>;

/// The transform of 2 or 4 points, or of an odd number.
Points butterfly(const Fourier& op, const Points& x) {
  const int64_t radix = std::ssize(x);
  if (radix == 2) return {x[0] + x[1], x[0] - x[1]};
  if (radix == 4) {
    const Complex even = x[0] + x[2], odd = x[1] + x[3], across = x[0] - x[2];
    const Complex turned = (op.inverse ? x[1] - x[3] : x[3] - x[1]).times_i();
    return {even + odd, across + turned, even - odd, across - turned};
  }
  // Points from opposite ends meet conjugate roots, so their sums take the cosines and their differences the
  // sines.
  Points y(radix, x[0]);
  for (int64_t q = 1; 2 * q < radix; ++q) y[0] = y[0] + (x[q] + x[radix - q]);
  for (int64_t p = 1; 2 * p < radix; ++p) {
    Complex cosines = x[0], sines = x[0];
    for (int64_t q = 1; 2 * q < radix; ++q) {
      const std::complex<double> root = op.root_of_unity(p * q, radix);
      const Complex sum = x[q] + x[radix - q], difference = x[q] - x[radix - q];
      const auto with_sine = [&](Expr part, Expr total) {
        return q == 1 ? part * root.imag() : multiply_add(part, root.imag(), total);
      };
      cosines = {multiply_add(sum.re, root.real(), cosines.re),
                 multiply_add(sum.im, root.real(), cosines.im)};
      sines = {with_sine(difference.re, sines.re), with_sine(difference.im, sines.im)};
    }
    y[p] = cosines + sines.times_i();
    y[radix - p] = cosines - sines.times_i();
  }
  return y;
}

class Transform {
 public:
  Transform(const Kernel& kernel, const FourierSchedule& schedule, Expr item)
      : kernel_(kernel),
        schedule_(schedule),
        op_(*kernel.anchor().as<Fourier>()),
        input_(kernel.anchor().operand(0)),
        lanes_(schedule.lanes),
        length_(product(schedule.radices)),
        signals_(product(part(input_->shape(), 0, -2))),
        first_signal_(item * lanes_) {}

  void emit() const {
    Pointer from = kernel_.scratch(input_->dtype()), to = from + schedule_.buffer_vectors * lanes_;
    read_signals(from);
    const Pointer roots = table_of_roots();
    for (int64_t done = 1; const int64_t radix : schedule_.radices) {
      run_stage(done, radix, roots, from, to);
      std::swap(from, to);
      done *= radix;
    }
    write_spectra(from);
  }

 private:
  Complex load(Pointer buffer, Expr point) const {
    const Pointer place = buffer + point * (2 * lanes_);
    return {place.load({lanes_}), (place + lanes_).load({lanes_})};
  }

  void store(Pointer buffer, Expr point, const Complex& z) const {
    const Pointer place = buffer + point * (2 * lanes_);
    place.store(z.re, {lanes_});
    (place + lanes_).store(z.im, {lanes_});
  }

  Pointer table_of_roots() const {
    std::vector<double> parts;
    for (int64_t i = 0; i < length_; ++i)
      parts.insert(parts.end(), {op_.root_of_unity(i, length_).real(), op_.root_of_unity(i, length_).imag()});
    return Pointer::to_table(parts, input_->dtype());
  }

  /// Lanes past the last signal repeat it.
  void read_signals(Pointer buffer) const {
    const int64_t last = input_->rank() - 1, parts = input_->shape().back().constant();
    const Loops numbers = merge_loops(input_->shape(), {last - 1, last}, kernel_.body().maps_under(input_));
    std::vector<Index> starts(lanes_, zero_index(last + 1));
    for (int i = 0; i < lanes_; ++i)
      place(starts[i], leading_loops(input_->shape(), last - 1), lesser(first_signal_ + i, signals_ - 1));
    const auto put = [&](Expr number, Expr values) {
      if (parts == 1) return store(buffer, number, {values, 0.0});
      (buffer + number * lanes_).store(values, {lanes_});
    };
    const auto of_each_signal = [&](Expr number, const Lanes& lanes) {
      Exprs rows;
      for (Index index : starts) {
        place(index, numbers, number);
        rows.push_back(
            splat(kernel_.evaluate(input_, {index, numbers.empty() ? -1 : numbers.back().axis, lanes}),
                  lanes.count));
      }
      return rows;
    };
    if (numbers.size() != 1)
      return loop(0, length_ * parts,
                  [&](Expr number) { put(number, vector_of(of_each_signal(number, {}))); });
    vector_loop(0, length_ * parts, lanes_, [&](Expr first, const Lanes& lanes) {
      const Exprs columns = transpose(of_each_signal(first, lanes));
      for (int i = 0; i < lanes_; ++i) put(first + i, columns[i]);
    });
  }

  /// Before it, point `j * radix * rest + k` is frequency `j` of the points that lie evenly from `k` on.
  void run_stage(int64_t done, int64_t radix, Pointer roots, Pointer from, Pointer to) const {
    const int64_t rest = length_ / done / radix;
    loop(0, done, [&](Expr j) {
      Points twiddles;
      for (int64_t q = 1; done > 1 && q < radix; ++q) {
        const Pointer root = roots + j * (2 * q * rest);
        twiddles.push_back({splat(root.load(), lanes_), splat((root + 1).load(), lanes_)});
      }
      loop(0, rest, [&](Expr k) {
        Points points;
        for (int64_t q = 0; q < radix; ++q) {
          const Complex point = load(from, (j * radix + q) * rest + k);
          points.push_back(q == 0 || done == 1 ? point : point * twiddles[q - 1]);
        }
        points = butterfly(op_, points);
        for (int64_t p = 0; p < radix; ++p) store(to, (j + p * done) * rest + k, points[p]);
      });
    });
  }

  void write_spectra(Pointer buffer) const {
    const int64_t numbers = product(part(kernel_.anchor().result()->shape(), -2)).constant();
    vector_loop(0, numbers, lanes_, [&](Expr first, const Lanes& lanes) {
      Exprs rows;
      for (int i = 0; i < lanes_; ++i) {
        const Expr values = (buffer + (first + i) * lanes_).load({lanes_});
        rows.push_back(op_.inverse ? values / static_cast<double>(length_) : values);
      }
      rows = transpose(rows);
      for (int i = 0; i < lanes_; ++i)
        (kernel_.output() + lesser(first_signal_ + i, signals_ - 1) * numbers + first).store(rows[i], lanes);
    });
  }

  const Kernel& kernel_;
  const FourierSchedule& schedule_;
  const Fourier& op_;
  const Value* input_;
  int lanes_;
  int64_t length_;
  Dim signals_;
  Expr first_signal_;
};

}  // namespace

template <>
void emit_family(Kernel& kernel, const FourierSchedule& schedule) {
  kernel.for_each_item([&](Expr item) { Transform(kernel, schedule, item).emit(); });
}

}  // namespace kiln::emit
