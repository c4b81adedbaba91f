/ On a port whose view is the current day, which is 2024.01.02.
d:2024.01.01
(count h;count select from h where date<=d) ==> 1 2
one:aj[`sym`time;select from trade where date=d;select from bbo where date=d]
both:aj[`sym`date`time;trade;bbo]
(count one;count both;all one[`bid]>0) ==> (300;600;1b)
select from aj[`sym`time;trade;bbo]where date=d ==> one
select from aj[`sym`time;trade;bbo]where date>=d ==> both
select from aj[`sym`time;trade;delete date from bbo]where date within(d;d+1) ==> both
aj[`sym`time;select from trade where date=d;bbo] ==> one
aj[`sym`time;trade;bbo] ==> 300_both
joined:{aj[`sym`time;select from trade where sym=x;select sym,time,bid,ask from bbo where sym=x]}
select from joined`BBB where date=d ==> select from one where sym=`BBB
select count i by date from joined`BBB where date>=d ==> ([date:d+0 1]x:100 100)
exec sum bid from(update bid*2 from joined`BBB)where date=min date ==> exec 2*sum bid from one where sym=`BBB
exec z from(h uj([]date:d-1 0;z:7 8))where date<=d+1 ==> 1 2 7 8 9
exec z from(h,h)where date=d ==> 1 2 1 2
exec z from ej[`z;h;([]z:2 9)]where date=d ==> enlist 2
exec z from(`z xdesc h)where date=d ==> 2 1
exec z from{`z xkey select from h}[]where date in d+0 1 ==> 1 2 9
exec z from{select from h where date=x}[d]where date>=d ==> 1 2
exec z from{raze{select from h where z=x}each exec z from h where z>2}[]where date>=d ==> enlist 9
exec z from(update z:0 from{select from h}[]where date=d) ==> enlist 9
exec z from{update late:date from select from h}[]where date=late ==> 1 2 9
exec z from{raze{select from h}peach 0 1}[]where date=d ==> 1 2 1 2
@[{select from{'"x"}[]where date=d};0;0];count h ==> 1
exec date from 1#h ==> enlist d+1
exec z from(select date,z from{select from h}[])where date=d ==> 1 2
exec z from(update date+1 from{select from h}[])where date=d+1 ==> 1 2
exec z from(delete from{select from h}[]where date>d) ==> 1 2
exec z from({select from h}[]lj([z:1 2]k:3 4))where date=d ==> 1 2
exec z from(([]z:1 9)lj`z xkey select from h)where date=d ==> enlist 1
select from(select sum z by z>1 from h)where date=d ==> 'date no such column
/ A select in a where, or on the right of lj, sees the date of the row that it is asked about.
exec z from h where date=d,z in exec z from h ==> 1 2
exec z from h where date>=d,z=exec max z from h ==> 2 9
exec z from h where z=(exec max z from h),date=d ==> enlist 2
exec z from h where(date=d)&z=exec max z from h ==> enlist 2
exec z from h where(date=d)|z<exec max z from h ==> 1 2
exec z from h where date>=d,z in h`z ==> 1 2 9
exec z from h where date>=d,z<=count h ==> 1 2
exec z from h where date>=d,z=?[`h;();();(max;`z)] ==> 2 9
exec z from h where date>=d,{x=exec min z from h}z ==> 1 9
exec z from h where date=d,{x=exec min z from h}each z ==> enlist 1
exec z from h where date>=d,{x>avg x}z ==> enlist 9
exec z from h where date>=d,z in exec z from h where date=d+1 ==> enlist 9
exec z from h where date<d,z in exec z from h ==> 0#0
exec z from h where date=first exec date from 1#h ==> enlist 9
exec z from h where date=(1#h)[0;`date] ==> enlist 9
exec z from(select from h where z=exec max z from h)where date>=d ==> 2 9
exec z from(delete from h where date>=d,z=exec max z from h) ==> enlist 1
exec z from(update z:0 from h where date>=d,z=exec max z from h) ==> 1 0 0
exec z from([]date:d+5 0 5 0;z:9 9 1 1)where date>=d,z in exec z from h ==> 9 1
exec n from(h lj select n:count i by z from h)where date=d ==> 1 1
exec top from((update k:0 from h)lj select top:max z by k:0*z from h)where date>=d ==> 2 2 9
select from(trade lj select by sym from bbo)where date=d ==> (select from trade where date=d)lj select by sym from bbo where date=d
exec n from(h lj select n:count i by z from h where date=d+1)where date>=d ==> 0N 0N 1
count select from corrected trade where date>=d,sym in`AAA`BBB`CCC til count h ==> 300
