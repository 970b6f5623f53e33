"""Every number that shapes a tree, with its reason. The kernels read them once, on import.

A nat is the unit of log likelihood: a split that gains one makes the rows e times as likely.
"Rows" are rows' worth of evidence, so counts add to them and class weights do not.
Numbers that change only the speed of a fit stand beside the code that they tune.
"""

# Tolerances. Each is a share of the quantities that it compares, so that units do not matter.

# Scores this close are tied, and the first comer wins. Otherwise a change of units, or a weight of
# 2 in place of two rows, would change the tree.
TIE = 1e-9
# What rounding can leave of a sum that is zero on paper.
ROUNDING = 1e-12
# The same for a quantity that has lost half its digits, such as the root of a difference.
COARSE = 1e-6
# A variance found by subtraction is found again from the rows if it is this small beside its parts.
CANCELLED = 1e-4
# The multiples of these fall evenly in [0, 1), and no symmetry or grid in the data matches them.
GOLDEN_FRACTION = 0.6180339887
PLASTIC_FRACTIONS = 0.7548776662, 0.5698402910

# Outliers and IDs.

# A value is a far outlier if a gap of this many times the span of the others cuts it off. The
# fractions keep whole numbers away from the limit.
OUTLIER_GAP = 3.1416
# With fewer distinct values than this, little is known of what is ordinary, and the gap is wider.
FEW_VALUES = 10
OUTLIER_GAP_AMONG_FEW = 101.3
# At most one in so many distinct values is an outlier.
VALUES_PER_OUTLIER = 20
# A column whose outliers hold this share of the weight may mean something by them.
SUSPECT_SHARE = 0.01
# A column beyond 2 to this power, or its inverse, is rescaled so that its squares stay finite.
EXTREME_EXPONENT = 100
# A target is mistyped if the tail of the others would reach it with a chance of e to minus this.
TAIL_NATS = 10.0
# To an unpruned tree, a column holds IDs if it has this many levels, and so many for each row.
ID_LEVELS = 50
ID_LEVELS_PER_ROW = 0.9
# It does not if one level, such as "missing", is commoner than this, for that may be telling.
ID_ROWS_OF_A_LEVEL = 3

# Weights and repeated rows.

# So few distinct rows cannot be overfitted, and their repeats always count.
FEW_CASES = 8
# Repeats count if equal rows differ in their targets, or fill the grid of the columns' values, at
# least this share as often as chance would have it. Signal and dependence both lower that share.
SHARE_OF_CHANCE = 0.25
# Uneven weights or copies that cost less than this share of the evidence are not worth the time.
NEGLIGIBLE_DESIGN_EFFECT = 0.05

# Columns of many levels.

# With more levels, a level keeps its identity only if it has as many rows, and this share of all.
MANY_LEVELS = 20
COMMON_SHARE = 0.02
# The others are sorted into groups if their means differ by so many standard errors. A multilabel
# vote of whole trees must beat chance by as many.
CLEAR_Z = 3.0

# The shortlist of a node's features.

# Moments cost the square of their number. More are let in if none is to be left out by selection.
MAX_CANDIDATES = 64
MAX_CANDIDATES_WITHOUT_SELECTION = 256
# (rows, candidates): a node with fewer rows cannot tell more features apart.
CANDIDATES_IN_SMALL_NODES = (15.5, 8), (59.5, 16), (999.5, 32)
# A column with more levels pays for its many chances to look good.
FREE_LEVELS = 16
# Two columns are close if one leaves less than this share of the other's variance unexplained.
CLOSE_SHARE = 0.05

# The weights of a split.

# Rows' worth of ridge on the correlations, which steadies small nodes and fades in large ones.
RIDGE_ROWS = 3.0
# The partial F statistic that earns a feature its place: about the 5% level.
F_TO_ENTER = 4.0
# Averaging forgives a weak term, so a forest lets more of them in.
F_TO_ENTER_IN_A_FOREST = 2.0
# With several outputs the test sees only one sum of them, and a term may serve the others.
F_TO_ENTER_FOR_A_FOREST_OF_OUTPUTS = 0.5
# Class exchange finds a local best. A splitter may ask for so many, from different starts.
MAX_GROUPINGS = 4
# Steps of power iteration where only an order or a side is wanted.
POWER_STEPS = 4

# Short, round splits.

# With many rows a term is significant though it changes nothing. It must also carry this share of
# the sum's variance, and so must the difference between the weights of two levels. Weights
# get a further digit if rounding them would lose as much.
TERM_SHARE = 0.01
# A longer sum is more than people will read.
MAX_WEIGHTS = 10
# A sum is scaled so that the first digits of its weights have powers of ten in this range.
WEIGHT_EXPONENTS = -2, 2

# The threshold.

# The size of a histogram. With too few buckets, sorting everything is as quick.
MIN_BUCKETS = 12
MAX_BUCKETS = 128
# In a forest, a quick scan has at most so many times the root of the rows.
QUICK_BUCKETS = 3.0
# Moving a cut within its buckets is expected to save at most so many rows' cost by chance.
ROWS_TO_REFINE = 4.0
# A quick scan also opens a bucket with this share of the weight, as a skewed projection makes.
HEAVY_BUCKET = 0.2513
# If it would sort more rows than this, it first picks among so many finer buckets.
ROWS_TO_NARROW = 200.5
FINER_BUCKETS = 32

# The competition between a hyperplane and single columns.

# So many features with the best means compete, and so many whose outliers go most with the target.
N_RIVALS = 3
# A level gains at most about so many times the nats that its R^2 stands for, and a number seldom
# more than the square of it.
GAIN_OVER_R2 = 2.0
# In nats, for a hyperplane on all features: it was not picked, as the best single feature was.
HEAD_START = 1.0
# The share of its gain that a hyperplane gives up in regression. Least squares fits the trend and
# the noise alike, so its direction always looks good.
REGRESSION_HANDICAP = 0.15
# What one fitted number, such as a weight or a threshold, gains on noise. It is the penalty for
# each further term of a new sum, and a short split pays it already in the competition, times the
# share of the node's cost that is left.
NATS_FOR_A_TERM = 2.0
# Among more features than this, some always fit by chance. Each further term pays so many nats
# times the logarithm of the excess, in the competition and in automatic pruning. Normal
# features gain about 1, and rare words more.
FREE_FEATURES = 32.0
NATS_FOR_A_PICK = 1.4
# If the winner gains no more than chance would, the root or a node of so many rows scans every
# column.
ROWS_FOR_A_FULL_SCAN = 99.5
# In a forest, so many rows of a large node are searched first. More follow until a split is clear.
SAMPLED_ROWS = 256
# It must gain what chance could, and in noise up to so many times that again.
CLEAR_GAIN = 2.0

# Stopping early, under automatic pruning.

# A branch ends where its best split gains less than this share of its penalty.
IDLE_PENALTY = 0.5
# A forest gains from weak splits, so its penalty counts here only by this share.
PENALTY_IN_A_FOREST = 0.4
# With classes, it must also gain less than this share of the node's cost, for clean data keeps
# small splits. Under absolute error, far rows with less than this share of it get no search.
IDLE_COST = 0.1
# A split that parts less than this share from the rest opens no new view, and must pay in full.
# A level as rare is left out of the test for interactions.
LOPSIDED = 0.03
# It goes on if columns interact. That is tested in a grid of up to 2 to this power cells.
GRID_BITS = 12
# A node with this share of the rows looks at every pair of its candidates, not only at the best.
SHARE_FOR_ALL_PAIRS = 0.3

# The other splitters.

# The standard deviation of a smooth splitter's first margins, at most. A steeper start has no
# gradient to follow.
STEEPEST_START = 4.0
# A search ends when a round gains, or a step promises, less than this share of the loss.
CONVERGED = 1e-5
# The steps that L-BFGS remembers; the usual number.
LBFGS_MEMORY = 8
# CART shifts a variable by a quarter of its interquartile range: about this many deviations.
CART_SHIFT = 0.3372
# OC1's chance of taking a step that gains nothing falls by this after each such step.
OC1_STAGNATION = 0.1

# Linear leaves under squared error.

# A side of a bend needs so many rows.
ROWS_FOR_A_SLOPE = 15.0
# A cut at a bend lets in slopes that pay for themselves, so it pays only this share of the penalty.
LINEAR_PENALTY = 0.7

# Scorecards.

# A long tail has at most this share of the rows, and begins beyond Tukey's far fence: so many
# interquartile ranges from the quartiles. An effect is flat there, unless the tail earns a slope.
TAIL_SHARE = 0.01
FAR_FENCE = 3.0
# Knots are quantiles, with this share of the weight spread evenly over the distinct values. Or else
# a column of mostly zeros would have none among its other values.
DISTINCT_SHARE = 0.5
# A term must gain so many nats: about the 3% level.
NATS_FOR_AN_EFFECT = 2.25
# On top, in units of the score statistic: for choosing a bend, times the logarithm of the knots,
# for choosing a group, for each level, and for going on into a long tail.
FREEDOM_OF_A_BEND = 1.0
FREEDOM_OF_A_LEVEL = 1.0
FREEDOM_OF_A_TAIL = 6.0
# Prior standard deviations of a weight, in log odds: of a plain term of the root, and of any other.
USUAL_EFFECT = 4.0
USUAL_ADJUSTMENT = 2.0
# A slope's weight is its rise over the whole range, which a long tail makes large. So its prior is
# this many times wider than that of another term.
SLOPE_PRIOR = 10.0
# One unit of log odds counts as so much of a target's standard deviation, or of its logarithm.
SPREAD_FOR_LOG_ODDS = 0.2
# The most terms of a node, which bound the printout. More classes get more, by this power.
MAX_ROOT_TERMS = 40
MAX_CHILD_TERMS = 12
TERMS_BY_CLASSES = 0.7
# Beyond so many candidates in a round, only those that alone gain half their penalty are tested.
ALWAYS_TESTED = 160
# Rounds of selection or of Newton steps, at most. They end when one promises fewer nats a score.
ROOT_ROUNDS = 10
CHILD_ROUNDS = 3
CONVERGED_NATS = 0.5
# So many of the strongest terms are tested for interactions, and so many such cuts are fitted.
N_INTERACTING_TERMS = 9
N_INTERACTION_CUTS = 2
# A segment needs so many rows for a model of its own.
ROWS_IN_A_SEGMENT = 20
# With many rows a split is significant though it changes little. It must also add this share to
# what the model explains.
SEGMENT_SHARE = 0.0007
# The share of a split's penalty that its evidence must reach by the sandwich variance. That test is
# too strict for a strong effect, which inflates the residuals by which it is judged.
ROBUST_SHARE = 0.5
# Before pruning on held-out rows, a split needs only this share of its penalty.
LENIENT_PENALTY = 0.25
# Effects are rounded to so many decimals: of log odds, or after the first digit of the spread.
SCORE_DECIMALS = 3
# A constraint is reported if the residuals go against it by so many standard errors.
OVERRULED_Z = 5.0

# Special values.

# A code has so many rows. It lies beyond a gap of this many times the span of the next few values,
# or it has the rows of a segment, this share of all, and a target that breaks the trend.
ROWS_OF_A_CODE = 5
CODE_GAP = 1.5
CODE_SHARE = 0.001
# A value with this share of the rows is the norm, and a code only if it lies very far out.
NEARLY_ALL = 0.9

# Lines with a condition.

# Pairs are formed among so many features. In each round, the cuts of so many pairs are tried as
# conditions, each offers so many terms, and so many of all those are tested.
MAX_PAIRED = 64
N_INTERACTING_PAIRS = 10
N_TERMS_FOR_A_CONDITION = 3
N_CONDITIONAL_TERMS = 16

# The final weights and the size of an additive scorecard.

# While terms are selected, the prior is narrower by this factor. A wide one lets early terms make
# rows look certain, and so hides what later ones would show.
PRIOR_IN_SELECTION = 0.5
# Each knot that a ramp passes adds this share to its prior variance, as in a random walk.
PRIOR_BY_KNOT = 0.25
# The most weights that are smoothed together. Their cost is cubic.
MAX_SMOOTHED = 600
# A selected term is shrunk to nothing at this squared z score, plus this share of its freedom. A
# plain term of the root needs so much more, because the smooth line can stand in for it.
GARROTE = 2.0
GARROTE_FREEDOM = 0.6
GARROTE_OF_A_SHAPE = 8.0
GARROTE_OF_A_SLOPE = 2.5
# The posterior is accepted if its quadratic model of the loss errs by less than this share.
QUADRATIC_ERROR = 0.1
# What a knot or a level's own amount must be worth, and a line. A reader would question a change of
# direction, a line that cancels others, or an interaction, so these need more.
NATS_FOR_A_DETAIL = 0.3
NATS_FOR_A_LINE = 1.5
NATS_FOR_A_SURPRISE = 2.0
# The default card has at most so many lines, and each adds this share to what the model explains.
USUAL_LINES = 80
LINE_SHARE = 0.0002

# Edits of a scorecard.

# Where edges are to be found, a step must be worth so many nats, and a line has at most so many.
NATS_FOR_A_STEP = 1.0
MOST_STEPS = 8
# The prior standard deviation of what an edit does to another amount, in log odds.
USUAL_EDIT = 0.5

# Automatic pruning and shrinkage.

# Chance gains a split so many nats times the logarithm of the tree's rows. That is at the usual
# `prune_confidence`; a tenth of it adds ln(10) nats.
NATS_FOR_LOG_ROWS = 1.2
USUAL_CONFIDENCE = 0.05
# Any cut gains up to ln(2) nats from each class in the node, by chance, and the best cut a little
# more. Each class after the second costs so many, or less if it is rare.
NATS_FOR_A_CLASS = 0.8
# It is rare if the smaller child expects fewer rows of it than this.
ROWS_OF_A_FULL_CLASS = 0.25
# Terms never cost more than so many nats for each row, or not even a perfect split could pay.
MOST_NATS_FOR_A_ROW = 0.25
# A second cut of an ancestor's sum had fewer chances, and pays this share and nothing for terms.
INHERITED_PENALTY = 0.6
# A leaf of classes needs so many rows, times the share of the log loss that is noise.
ROWS_IN_A_NOISY_LEAF = 8.0
# A leaf of numbers needs so many rows, or this share of a tiny table.
ROWS_FOR_A_MEAN = 3
SMALL_LEAF_SHARE = 0.1
# Even a sure split's step is shortened, as if its smaller child had so many of the parent's rows.
SHRINKAGE_ROWS = 3.0
# A difference of so many standard errors between the means of two siblings is trusted by half.
STANDARD_ERRORS_FOR_HALF = 2.5

# The other kinds of pruning.

N_FOLDS = 5
# Reduced-error pruning holds out one of so many parts.
N_HOLDOUT_PARTS = 3
# Held-out rows judge a node with so many more rows spread over its classes, so none is impossible.
PSEUDO_COUNT = 0.3
# A label with fewer rows may be served better by a vote of whole trees than of pruned ones.
ROWS_OF_A_RARE_LABEL = 100
# A label powerset's class of so few rows can never show that a split is more than chance.
ROWS_OF_A_RARE_SET = 2
# Pessimistic pruning of classes adds so many errors for each further term. A weight that was
# not selected for its fit flatters the split less.
ERRORS_FOR_A_TERM = 0.4
ERRORS_FOR_AN_UNSELECTED_TERM = 0.15
# Where pruning leaves all of the root's errors, a split pays so many more.
ERRORS_FOR_NOISE = 0.7
# A leaf that is right about fewer rows has only memorised one.
ROWS_TO_BE_RIGHT = 1.499
# In regression, a split pays so many variances for each degree of freedom.
VARIANCES_FOR_FREEDOM = 1.5
# That penalty is scaled by the first, plus the second times the share of the error that is noise.
CLEAN_PENALTY = 0.7
NOISE_PENALTY = 3.0

# Boosting. Its parameters have the other numbers.

# The share of a scorecard that the trees start from. The whole would leave them its noise to undo.
SCORECARD_SHARE = 0.5
# Each gain is multiplied by a log-normal factor of this spread, so that the trees differ more.
GAIN_NOISE = 0.3
# A node draws at least so many columns, or a narrow table would leave its sums none to choose from.
FEWEST_DRAWN = 8
# A ridge that stays in large nodes, whose correlations come from a sample.
BOOSTED_RIDGE = 0.01
# A cut of levels pays this share of a fitted number's chance gain for each level after the second.
BOOSTED_FREEDOM_OF_A_LEVEL = 0.3
# A level's own step is shrunk so many times harder than a leaf's, to sort or to weigh it.
LEVEL_SHRINKAGE = 3.0
# The share of the columns' past gains that each round forgets.
FORGOTTEN_SHARE = 0.02
# So many rows tell how long to boost. A table of this size is half trusted on which columns matter.
ROWS_TO_JUDGE = 1000
# A fall in validation loss counts as a change if it is so many nats.
LEAST_PROGRESS = 0.2
# All the rows bear so many more rounds than the rest did, and an average bears more than one alone.
MORE_ROUNDS = 1.2
# The share of the booster that was validated, in its average with the one on all rows.
VALIDATED_SHARE = 1 / 3
# On Dask, a booster, a forest's tree or a choice of terms rests on at most so many pieces. That
# bounds the time of a fit and the size of its model, however large the table is.
MOST_PIECES = 4
